finance:
  target: prod
  outputs:
    prod:
      type: duckdb
      path: prod.duckdb
      schema: finance
      threads: 2

    # Has no credentials until you give it a token, or set BIGQUERY_METHOD=oauth to use gcloud's.
    bigquery:
      type: bigquery
      method: "{{ env_var('BIGQUERY_METHOD', 'oauth-secrets') }}"
      token: "{{ env_var('DBT_ENV_SECRET_BIGQUERY_TOKEN', '') }}"
      project: "{{ env_var('BIGQUERY_PROJECT', 'example-project') }}"
      dataset: finance
      location: "{{ env_var('BIGQUERY_LOCATION', 'US') }}"
      api_endpoint: "{{ env_var('BIGQUERY_API_ENDPOINT', '') }}"
      threads: 4

    # Build as the tables' owner, and certify as a role that only reads.
    postgres:
      type: postgres
      host: "{{ env_var('POSTGRES_HOST', 'localhost') }}"
      port: 5432
      user: "{{ env_var('POSTGRES_USER', 'certify_reader') }}"
      password: "{{ env_var('DBT_ENV_SECRET_POSTGRES_PASSWORD', '') }}"
      dbname: "{{ env_var('POSTGRES_DATABASE', 'finance') }}"
      schema: finance
      threads: 4
