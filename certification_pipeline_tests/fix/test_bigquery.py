import json

import yaml

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import write
from certification_pipeline_tests.warehouses.conftest import server  # noqa: F401

MODELS = """\
sources: [{name: raw, tables: [{name: fees}]}]
models:
  - name: rpt_fees
    config: {materialized: table, meta: {grain: [day, client_id]}}
    columns:
      - name: payer.city
        description: Where the invoice goes.
"""


def test_types_are_bigquerys_with_each_field_of_a_struct_that_is_documented(server, tmp_path):  # noqa: F811
    server.add_table(
        "raw.fees",
        "SELECT DATE '2026-01-01' AS day, n AS client_id, NUMERIC '1.5' AS fee, 'due' AS status,"
        " ['a'] AS tags, STRUCT('Oslo' AS city, 1 AS floor) AS payer FROM UNNEST([1, 2]) AS n",
    )
    profiles = {"shop": {"target": "prod", "outputs": {"prod": server.profile()}}}
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": json.dumps(profiles),
        "models/_models.yml": MODELS,
        "models/rpt_fees.sql": "select *, 1 as `range` from {{ source('raw', 'fees') }}",
    }

    done = invoke("fix", "--accept", "--project-dir", write(tmp_path, files))

    assert done.exit_code == 0 and "not written" not in done.stdout, done
    [entry] = yaml.safe_load((tmp_path / "models/_models.yml").read_text())["models"]
    assert {column["name"]: column["data_type"] for column in entry["columns"]} == {
        "day": "date",
        "client_id": "int64",
        "fee": "numeric",
        "status": "string",
        "tags": "array<string>",
        "payer": "struct",
        "range": "int64",
        "payer.city": "string",
        "payer.floor": "int64",
    }
    assert entry["config"]["contract"] == {"enforced": True}
    assert "`due` (2)" in done.stdout and "The grain's tests, which pass today" in done.stdout
    assert "    tags,\n    payer, 1 as" in (tmp_path / "models/rpt_fees.sql").read_text()
