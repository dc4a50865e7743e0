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
