"""`fix` on BigQuery and PostgreSQL."""

import json

import yaml

from certification_pipeline.ledger import Ledger
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import write
from certification_pipeline_tests.warehouses.conftest import postgres, server  # noqa: F401
from certification_pipeline_tests.warehouses.sites import SCHEMA, Postgres

BUDGET = 10**10
POLICY = {
    "applies_to": ["models/*"],
    "daily_byte_budget": BUDGET,
    "sandbox": {"sample_columns": ["status"]},
}
MODELS = """\
sources: [{name: raw, tables: [{name: fees}]}]
models:
  - name: rpt_fees
    config: {materialized: table, meta: {grain: [day, client_id]}}
    columns:
      - name: LISTED
"""


def fixed(folder, output, sql, listed, *options):
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": json.dumps({"shop": {"target": "prod", "outputs": {"prod": output}}}),
        "certification.yml": json.dumps({"certification": POLICY}),
        "models/_models.yml": MODELS.replace("LISTED", listed),
        "models/rpt_fees.sql": sql,
    }
    done = invoke("fix", "--accept", "--project-dir", write(folder, files), *options)
    assert done.exit_code == 0 and "not written" not in done.stdout, done
    assert "`due` (2)" in done.stdout and "The grain's tests, which pass today" in done.stdout
    [entry] = yaml.safe_load((folder / "models/_models.yml").read_text())["models"]
    assert entry["config"]["contract"] == {"enforced": True}
    return {column["name"]: column["data_type"] for column in entry["columns"]}


def test_types_are_bigquerys_with_a_structs_fields_and_rows_cost_the_days_budget(server, tmp_path):  # noqa: F811
    server.add_table(
        "raw.fees",
        "SELECT DATE '2026-01-01' AS day, n AS client_id, NUMERIC '1.5' AS fee, 'due' AS status,"
        " ['a'] AS tags, STRUCT('Oslo' AS city, 1 AS floor) AS payer FROM UNNEST([1, 2]) AS n",
    )
    asks = "{% do run_query('select max(day) from ' ~ source('raw', 'fees')) %}"
    sql = asks + "select *, 1 as `range` from {{ source('raw', 'fees') }}"
    ledger = f"sqlite:///{tmp_path}/ledger.db"
    assert fixed(tmp_path, server.profile(), sql, "payer.city", "--ledger", ledger) == {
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
    assert "    tags,\n    payer, 1 as" in (tmp_path / "models/rpt_fees.sql").read_text()

    with Ledger.of(Settings(project_dir=tmp_path, ledger=ledger)) as record:
        left = record.reserve("bytes", BUDGET, BUDGET).amount
    assert 0 < server.billed == BUDGET - left
    model = tmp_path / "models/rpt_fees.sql"
    model.write_text(model.read_text().removeprefix(asks))
    spent = invoke("fix", "--project-dir", tmp_path, "--ledger", ledger)
    assert (spent.exit_code, "`daily_byte_budget`" in spent.stdout) == (3, True), spent
    assert server.billed == BUDGET - left


def test_types_are_postgresqls_with_their_lengths_and_scales(postgres, tmp_path):  # noqa: F811
    site = Postgres(postgres)
    site.execute(
        f"create table {SCHEMA}.fees as select date '2026-01-01' as day, n as client_id,"
        " 1.5::numeric(9, 2) as fee, 'due'::varchar(5) as status, array['a'] as \"Tags\","
        " 'ab'::bpchar as \"user\" from generate_series(1, 2) as n"
    )
    sql = f"select *, fee / 3 as third from {SCHEMA}.fees"
    assert fixed(tmp_path, site.output, sql, "day") == {
        "day": "date",
        "client_id": "integer",
        "fee": "numeric(9,2)",
        "third": "numeric",
        "status": "character varying(5)",
        "Tags": "text[]",
        "user": "bpchar",
    }
    assert '    "Tags",\n    "user", fee' in (tmp_path / "models/rpt_fees.sql").read_text()
