"""What is asked of the table that people read, short of reconciling it."""

from datetime import timedelta

import pytest

from certification_pipeline.project.nodes import Column, Freshness, Partitioning
from certification_pipeline_tests.gates.sandbox.bench import not_null

NOT_NULL = not_null("fee")


def found(gate):
    return [(finding.rule, finding.severity) for finding in gate.findings]


@pytest.mark.parametrize(
    ("mode", "severity"), [("certification", "error"), ("rehearsal", "warning")]
)
@pytest.mark.parametrize(
    ("damage", "rule", "claim"),
    [
        (
            "insert into fct_fees from raw_fees where fee_id = 1",
            "production_grain",
            "production_grain",
        ),
        (
            "update fct_fees set fee_id = null where fee_id = 1",
            "production_grain",
            "production_grain",
        ),
        ("update fct_fees set fee = null where fee_id = 1", "production_test", "production_tests"),
        ("delete from fct_fees where day > '2026-03-23'", "stale_data", "production_fresh"),
        ("delete from fct_fees", "production_empty", "production_grain"),
    ],
)
@pytest.mark.parametrize("by", [Partitioning("day"), None], ids=["partitioned", "unpartitioned"])
def test_a_broken_table_blocks_only_a_certification(bench, damage, rule, claim, mode, severity, by):
    bench.model = {"meta": {"grain": ["fee_id"], "period_column": "day"}, "partitioning": by}
    bench.mode = mode
    bench.production(damage)
    gate = bench.check(NOT_NULL)
    assert (found(gate), gate.sandbox.claims[claim]) == ([(rule, severity)], "broken")


def test_production_is_not_blamed_for_a_test_that_the_candidate_fails_too(bench):
    bench.production("update raw_fees set fee = null; update fct_fees set fee = null")
    assert found(bench.check(NOT_NULL)) == [("data_test", "error")]


def test_production_may_be_seven_partitions_old(bench):
    bench.model = {"partitioning": Partitioning("day")}
    bench.production("delete from fct_fees where day > '2026-03-24'")
    assert bench.check(NOT_NULL).sandbox.claims["production_fresh"] == "held"


def test_a_monthly_table_is_not_stale_in_the_middle_of_a_month(bench):
    bench.model = {"meta": {"grain": ["fee_id", "day"]}}
    bench.production("update fct_fees set day = date '2026-03-01' - to_months(fee_id::int // 10)")
    assert bench.check(NOT_NULL).sandbox.claims["production_fresh"] == "held"


def test_freshness_that_nothing_can_show_is_not_claimed(bench):
    assert "production_fresh" not in bench.check(NOT_NULL).sandbox.claims


@pytest.mark.parametrize(
    ("newest", "findings", "claim"),
    [
        ("2026-03-31", [], "held"),
        ("2026-03-29", [("stale_data", "warning")], None),
        ("2026-03-20", [("stale_data", "error")], "broken"),
    ],
)
def test_with_no_period_column_the_sources_declared_freshness_decides(
    bench, newest, findings, claim
):
    bench.production_policy = {}
    bench.source = {"freshness": Freshness(timedelta(1), timedelta(5), "day::timestamp")}
    for table in "raw_fees", "fct_fees":
        bench.production(f"delete from {table} where day > '{newest}'")
    gate = bench.check(NOT_NULL)
    assert (found(gate), gate.sandbox.claims.get("production_fresh")) == (findings, claim)


def test_with_reconciliation_off_the_difference_only_informs(bench):
    bench.sql = (
        "select fee_id::int as fee_id, client_id, day, fee * 1.03 as fee, 1 as one from raw_fees"
    )
    additivity = {"fee": "additive", "client_id": "semi_additive"}
    bench.model = {
        "columns": tuple(Column(n, meta={"additivity": a}) for n, a in additivity.items())
    }
    gate = bench.check(NOT_NULL)
    assert (gate.status, "reconciled" in gate.sandbox.claims) == ("passed", False)
    assert gate.sandbox.comparison.differences == [
        "fee: 900.00 to 927.0000 (+3.00%)",
        "one: added",
        "email: removed",
        "fee_id: BIGINT to INTEGER",
        "fee: DECIMAL(9,2) to DECIMAL(12,4)",
    ]
