import json

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit, write
from certification_pipeline_tests.warehouses.conftest import server  # noqa: F401

STAGING = "select day, amount * {} as fee from {{{{ source('raw', 'fees') }}}}"
MODELS = """
sources: [{name: raw, tables: [{name: fees}]}]
models:
  - name: fct_fees
    config: {meta: {grain: day}}
    columns: [{name: fee, config: {meta: {additivity: additive}}}]
"""


def test_a_diff_that_does_not_fit_the_cap_compares_the_window(server, tmp_path):  # noqa: F811
    server.add_table(
        "raw.fees",
        "SELECT DATE_SUB(CURRENT_DATE(), INTERVAL n DAY) AS day, NUMERIC '1.5' AS amount"
        " FROM UNNEST(GENERATE_ARRAY(0, 399)) AS n",
        partition_by="day",
        bytes_per_value=4_000_000,
    )
    profiles = {"shop": {"target": "prod", "outputs": {"prod": server.profile()}}}
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": json.dumps(profiles),
        "certification.yml": "certification: {applies_to: [models/fct_*], sandbox: {sample_rows: 0}}",
        "models/_models.yml": MODELS,
        "models/stg_fees.sql": STAGING.format(2),
        "models/fct_fees.sql": "select day, fee from {{ ref('stg_fees') }}",
    }
    commit(tmp_path, "Start", files)
    write(tmp_path, {"models/stg_fees.sql": STAGING.format(4)})

    done = invoke("diff", "--base", "main", "--project-dir", tmp_path, "--format", "json")

    report = json.loads(done.stdout)
    [fees] = report["models"]
    assert (done.exit_code, fees["outcome"], "since" in fees) == (0, "differs", True)
    assert fees["rows"] == {"base": 7, "head": 7, "added": 0, "removed": 0, "changed": 7}
    assert sum(float(total["head"]) - float(total["base"]) for total in fees["totals"]) == 21
    assert 0 < report["bytes_billed"] <= 2_000_000_000
