name: Certify dbt models
description: Check the dbt models and SQL that a pull request changes, by its base branch's policy.
branding: {icon: check-circle, color: green}

inputs:
  project-dir:
    description: The dbt project's folder.
    default: .
  profiles-dir:
    description: The folder of profiles.yml, if it is not the project's.
  catalog:
    description: A DataHub URL, a DataHub metadata file or dbt's catalog.json.
  sandbox:
    description: Whether to rehearse the sandbox too, which needs read-only credentials.
    default: "false"
  figures:
    description: Whether the sandbox may show amounts and rows. It never does in a public repository.
    default: "true"
  mutate:
    description: Whether to show the mistakes in changed lines that no test would notice.
    default: "false"
  fail-under:
    description: The least share of those mistakes, from 0 to 1, that the tests must notice.
  sql:
    description: Files or folders of plain SQL, one a line. The changed files in them are checked.
  dialect:
    description: The dialect of the plain SQL.
  comment:
    description: Whether to keep one comment on the pull request up to date.
    default: "true"
  upload-sarif:
    description: >-
      Whether to send the findings to code scanning. That needs `security-events: write`, and in a
      private repository `actions: read`.
    default: "false"
  packages:
    description: More packages to install, such as another dbt adapter, with spaces between.
  token:
    description: Writes the comment.
    default: ${{ github.token }}

outputs:
  sarif:
    description: The SARIF file. Empty if nothing could be checked.
    value: ${{ steps.certify.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false

    - name: Install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGES: ${{ inputs.packages }}
      run: |
        read -ra packages <<<"$PACKAGES"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/certify"
        "$RUNNER_TEMP/certify/bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" \
          "${GITHUB_ACTION_PATH}[postgres]" "${packages[@]}"

    # Inputs reach the shell only as variables, so none of them is ever read as code.
    - id: certify
      name: Check
      shell: bash
      env:
        PROJECT_DIR: ${{ inputs.project-dir }}
        PROFILES_DIR: ${{ inputs.profiles-dir }}
        CATALOG: ${{ inputs.catalog }}
        SANDBOX: ${{ inputs.sandbox }}
        FIGURES: ${{ inputs.figures }}
        MUTATE: ${{ inputs.mutate }}
        FAIL_UNDER: ${{ inputs.fail-under }}
        SQL: ${{ inputs.sql }}
        DIALECT: ${{ inputs.dialect }}
        COMMENT: ${{ inputs.comment }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        sarif="$(mktemp -d "$RUNNER_TEMP/sarif.XXXXXX")/certify.sarif"
        options=("--project-dir=$PROJECT_DIR" "--sarif=$sarif")
        [[ -z $PROFILES_DIR ]] || options+=("--profiles-dir=$PROFILES_DIR")
        [[ -z $CATALOG ]] || options+=("--catalog=$CATALOG")
        [[ -z $DIALECT ]] || options+=("--dialect=$DIALECT")
        [[ $SANDBOX == false ]] || options+=(--sandbox)
        [[ $FIGURES == true ]] || options+=(--no-figures)
        [[ $MUTATE == false ]] || options+=(--mutate)
        [[ -z $FAIL_UNDER ]] || options+=("--fail-under=$FAIL_UNDER")
        [[ $COMMENT != false ]] || options+=(--no-comment)
        while read -r path; do
          [[ -z $path ]] || options+=("--sql=$path")
        done <<<"$SQL"
        status=0
        "$RUNNER_TEMP/certify/bin/certify" pull-request "${options[@]}" || status=$?
        [[ ! -f $sarif ]] || echo "sarif=$sarif" >>"$GITHUB_OUTPUT"
        exit "$status"

    - if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.certify.outputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v4
      continue-on-error: true  # a repository without code scanning still gets its verdict
      with:
        sarif_file: ${{ steps.certify.outputs.sarif }}
        category: certify/${{ inputs.project-dir }}
