"""`certify run` on BigQuery, with all that it overlays, tests and reconciles."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit, git

PAYMENTS = """
    SELECT id, DATE_SUB(CURRENT_DATE(), INTERVAL MOD(id, 20) DAY) AS day, NUMERIC '50' AS amount
    FROM UNNEST(GENERATE_ARRAY(1, {})) AS id"""
FEES = "SELECT id, day, {} AS fee FROM `acme-prod`.marts.stg_payments"
STAGING = "select id, day, amount{} from {{{{ source('raw', 'payments') }}}}"
MART = """\
select id, day, amount / 50 as fee from {{ ref('stg_payments') }}
{% if is_incremental() %}where day >= _dbt_max_partition{% endif %}
"""
PROPERTIES = """
sources: [{name: raw, tables: [{name: payments}]}]
models:
  - name: fct_fees
    description: The fee that each payment earns.
    config:
      materialized: incremental
      incremental_strategy: insert_overwrite
      partition_by: {field: day}
      on_schema_change: fail
      post_hook: "update {{ this }} set fee = 0 where id = 1"
      contract: {enforced: true}
      meta: {owner: finance, grain: [id]}
    columns:
      - {name: id, data_type: int64, data_tests: [unique, not_null]}
      - {name: day, data_type: date}
      - {name: fee, data_type: numeric, data_tests: [not_null], meta: {additivity: additive}}
unit_tests:
  - name: a_fee_is_two_percent
    model: fct_fees
    overrides: {macros: {is_incremental: false}}
    given: [{input: ref('stg_payments'), rows: [{id: 7, amount: 100}]}]
    expect: {rows: [{id: 7, fee: 2}]}
  - name: no_payment_no_fee
    model: fct_fees
    overrides: {macros: {is_incremental: false}}
    given:
      - input: ref('stg_payments')
        format: sql
        rows: select 1 id, current_date() day, 0.5 amount, 1 rate limit 0
    expect: {rows: []}
"""
POLICY = """
certification:
  applies_to: [models/fct_*]
  rules: {column_docs: off}
"""


@pytest.fixture
def folder(server, tmp_path):
    """Production as `dbt build` left it an hour ago."""
    built = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
    server.add_table("raw.payments", PAYMENTS.format(60), modified=built)
    server.add_table("marts.stg_payments", PAYMENTS.format(60), modified=built)
    build(server, "IF(id = 1, 0, amount / 50)", modified=built)
    profiles = {"shop": {"target": "prod", "outputs": {"prod": server.profile()}}}
    files = {
        "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
        "profiles.yml": json.dumps(profiles),
        "certification.yml": POLICY,
        "models/_models.yml": PROPERTIES,
        "models/stg_payments.sql": STAGING.format(""),
        "models/fct_fees.sql": MART,
    }
    commit(tmp_path, "FIN-1: Start", files)
    return tmp_path


def build(server, fee, **options):
    server.add_table("marts.fct_fees", FEES.format(fee), partition_by="day", **options)


def run(folder):
    done = invoke("run", "--project-dir", folder, "--format", "json")
    assert done.stdout, done.stderr
    [result] = json.loads(done.stdout)["results"]
    findings = [each for gate in result["gates"] for each in gate.get("findings", ())]
    [sandbox] = [gate["sandbox"] for gate in result["gates"] if gate["gate"] == "sandbox"]
    return result | {"rules": {each["rule"] for each in findings}, "sandbox": sandbox}


def test_a_table_is_certified_in_one_script_until_it_is_damaged(server, folder):
    result = run(folder)
    assert (result["verdict"], result["rules"]) == ("certified", set())
    claims = ("data_tests", "unit_tests", "production_tests", "production_fresh", "reconciled")
    assert {result["claims"][name] for name in claims} == {"held"}
    [script] = server.scripts
    assert script.temp_tables_left == []
    billed = [each for job in server.jobs for each in job.children or [job] if each.billed]
    # The newest partition, the build, its hook, all the tests, and the comparison.
    assert len(billed) == 5
    assert result["sandbox"]["bytes_billed"] == server.billed

    build(server, "IF(id = 1, 0, IF(id = 4, NULL, amount / 50))")
    result = run(folder)
    assert result["verdict"] == "failed"
    assert result["rules"] == {"production_differs", "production_test"}


def test_inputs_that_moved_after_the_build_are_read_as_they_were(server, folder):
    server.add_table("marts.stg_payments", PAYMENTS.format(80))
    result = run(folder)
    assert (result["verdict"], result["rules"]) == ("certified", {"production_behind"})
    assert "FOR SYSTEM_TIME AS OF" in server.scripts[-1].sql


def test_a_rehearsal_builds_the_changed_parent_and_finds_each_fault(server, folder):
    git(folder, "switch", "--create", "rates")
    mart = MART.replace("amount / 50", "amount / 50 * rate").replace("day >=", "id >=")
    changes = {
        "models/stg_payments.sql": STAGING.format(", 2 as rate"),
        "models/fct_fees.sql": mart,
    }
    commit(folder, "FIN-2: Double the rate", changes)
    result = run(folder)
    assert result["rules"] == {"incremental_sql", "unit_test", "production_differs"}
    assert result["sandbox"]["overlaid"] == ["model.shop.stg_payments"]
    assert len(server.scripts) == 1


def test_waiting_for_a_table_bills_nothing(server, folder):
    del server.storage.tables["acme-prod.marts.fct_fees"]
    assert (run(folder)["verdict"], server.billed) == ("inconclusive", 0)
