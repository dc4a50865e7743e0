"""Promise 8: no value leaves the warehouse unless the policy lets it."""

import pytest

from certification_pipeline.redaction import MASK
from certification_pipeline_tests.gates.sandbox.bench import TABLE, data_test, not_null


@pytest.fixture
def bench(bench):
    bench.model = {"meta": {"grain": ["fee_id"]}}
    return bench


def shown(gate):
    sample = gate.tests[0].sample
    return [
        name for name, value in zip(sample.columns, sample.rows[0], strict=True) if value != MASK
    ]


def test_only_the_grain_and_what_the_policy_allows_is_shown(bench):
    bench.policy = {"sample_columns": ["Client_ID"], "sample_rows": 2}
    gate = bench.check(data_test("all", f"select * from {TABLE}"))
    assert shown(gate) == ["fee_id", "client_id"]
    assert len(gate.tests[0].sample.rows) == 2


def test_pii_is_masked_even_in_the_grain(bench):
    bench.model = {"meta": {"grain": ["email", "day"]}}
    bench.pii = frozenset({"email"})
    bench.production("insert into fct_fees from raw_fees")
    gate = bench.check(data_test("all", f"select * from {TABLE}"))
    assert shown(gate) == ["day"]
    assert gate.sandbox.production_sample.masked == ("email",)
    assert "@example.com" not in gate.model_dump_json()


def test_a_key_is_followed_through_the_tests_aliases(bench):
    sql = f"with t as (select fee_id as unique_field from {TABLE})"
    sql += " select unique_field, count(*) as n_records from t group by 1"
    assert shown(bench.check(data_test("aliased", sql))) == ["unique_field", "n_records"]


@pytest.mark.parametrize(
    "sql",
    [
        f"select email as fee_id from {TABLE}",
        f"select email as fee_id, fee_id as again from {TABLE}",
        f"select * replace (email as fee_id) from {TABLE}",
        f"select fee_id from (select email as fee_id, * from {TABLE})",
        f"select fee_id from {TABLE} as t(a, b, c, d, fee_id)",
        f"with t(fee_id) as (select email from {TABLE}) select fee_id from t",
        f"select fee_id from {TABLE} where false union all select email from {TABLE}",
        f"select o.* from (select email as fee_id from raw_fees) o, {TABLE}",
        f"select max(email) as n_records from {TABLE}",
        f"select * from {TABLE} where email::int > 0",
        f"select * from {TABLE} where error(email)",
    ],
)
def test_no_test_can_bring_a_value_out(bench, sql):
    gate = bench.check(data_test("leaky", sql))
    assert gate.status == "failed"
    assert "@example" not in gate.model_dump_json()


def test_nor_can_the_models_own_error(bench):
    bench.sql = "select fee_id, email::int as fee from raw_fees"
    gate = bench.check(not_null("fee"))
    assert [finding.rule for finding in gate.errors] == ["build"]
    assert "@example" not in gate.model_dump_json()
