import pytest

from certification_pipeline.compare.kinds import Kind
from certification_pipeline.gates.sandbox.window import TimeColumn
from certification_pipeline.project.nodes import Partitioning
from certification_pipeline.warehouses.duckdb import DuckDB
from certification_pipeline_tests.gates.sandbox.bench import (
    STATEMENTS,
    TABLE,
    TightCap,
    data_test,
    not_null,
    unique,
)


@pytest.fixture(params=[DuckDB, TightCap])
def bench(bench, request):
    bench.warehouse = request.param
    bench.incremental()
    return bench


def nulls_on(day):
    return f"select * replace (if(day = date '{day}', null, fee) as fee) from raw_fees"


def test_the_window_is_exactly_seven_partitions(bench):
    gate = bench.check(not_null("fee"))
    assert (gate.status, gate.sandbox.rows) == ("passed", 21)
    assert gate.sandbox.window.start == "2026-03-25"


@pytest.mark.parametrize(("day", "status"), [("2026-03-25", "fail"), ("2026-03-24", "pass")])
def test_a_row_by_row_test_sees_the_window_alone(bench, day, status):
    bench.sql = nulls_on(day)
    [test] = bench.check(not_null("fee")).tests
    assert (test.status, test.scope) == (status, "window")


def test_it_counts_back_from_productions_newest_that_is_not_in_the_future(bench):
    bench.production("delete from fct_fees where day > '2026-03-28'")
    bench.production("insert into fct_fees (fee_id, day) values (999, '2030-01-01')")
    gate = bench.check(not_null("fee"))
    assert (gate.sandbox.window.start, gate.sandbox.rows) == ("2026-03-22", 30)


def test_with_no_table_a_rehearsal_counts_from_today(bench):
    bench.production("drop table fct_fees")
    bench.mode = "rehearsal"
    gate = bench.check(not_null("fee"))
    assert (gate.status, gate.sandbox.window.start) == ("passed", "2026-03-25")


def test_rows_with_no_partition_are_in_it(bench):
    bench.sql = "select * replace (if(fee_id = 290, null, day) as day) from raw_fees"
    assert bench.check(not_null("day")).tests[0].failures == 1


def test_a_month_is_a_partition_under_that_batch_size(bench):
    bench.model["partitioning"] = Partitioning("day", "month")
    bench.policy = {"partitions_to_test": 2}
    assert bench.check(not_null("fee")).sandbox.window.start == "2026-02-01"


def test_the_output_is_filtered_and_never_the_inputs(bench):
    bench.sql = (
        "select *, lag(fee) over (partition by client_id order by day) as before from raw_fees"
    )
    assert bench.check(not_null("before")).tests[0].status == "pass"


@pytest.mark.parametrize(
    "sql",
    [
        f"select 1 from {TABLE} having count(*) < 90",
        f"select fee_id from raw_fees except select fee_id from {TABLE}",
        f"select 1 from raw_fees r left join {TABLE} f using (fee_id) where f.fee_id is null",
        f"select 1 from {TABLE} f right join raw_fees r using (fee_id) where f.fee_id is null",
        f"select 1 from raw_fees r anti join {TABLE} f using (fee_id)",
        f"select 1 from raw_fees where fee_id not in (select fee_id from {TABLE})",
        f"select client_id from {TABLE} group by client_id having count(*) < 30",
        f"select 1 from (select min(day) over () as first from {TABLE}) where first > '2026-03-02'",
        f"with f as (select date_trunc('month', day) as day from {TABLE})"
        " select day from f group by day having count(*) < 90",
        f"with f as (select * from {TABLE}) select 1 from f where day > '2026-03-02'"
        " and not exists (select 1 from f as earlier where earlier.day = f.day - 1)",
    ],
)
def test_the_window_never_causes_a_failure(bench, sql):
    gate = bench.check(data_test("whole", sql))
    assert gate.findings == ()
    if bench.warehouse is TightCap:
        assert gate.reason_code == "over_cap"
    else:
        assert (gate.status, gate.tests[0].scope) == ("passed", "model")


def test_nor_does_it_through_a_threshold(bench):
    bench.sql = nulls_on("2026-03-02")
    bench.production(f"create or replace table fct_fees as {bench.sql}")
    assert bench.check(not_null("fee", error_if="= 0", warn_if="= 0")).errors == []


def test_uniqueness_uses_it_only_with_the_partition_column(bench):
    bench.warehouse = DuckDB
    bench.sql = "select * from raw_fees union all select * from raw_fees where client_id = 1"
    with_day, without = bench.check(unique("day", "client_id"), unique("fee_id")).tests
    assert (with_day.scope, with_day.failures) == ("window", 7)
    assert (without.scope, without.failures) == ("model", 30)


@pytest.mark.parametrize(("day", "only_newest"), [("2026-03-31", True), ("2026-03-30", False)])
def test_it_says_when_only_the_newest_partition_fails(bench, day, only_newest):
    bench.sql = nulls_on(day)
    [test] = bench.check(not_null("fee")).tests
    assert test.only_newest_partition is only_newest
    assert test.sample.columns == ("fee",)


@pytest.mark.parametrize(
    ("lag", "failures", "excused"),
    [({}, 6, None), ({"raw.statements": 1}, 3, 3), ({"raw.statements": 2}, 0, 6)],
)
def test_landing_lag_excuses_the_newest_partitions(bench, lag, failures, excused):
    bench.policy = {"landing_lag": lag}
    sql = f"select f.day from {TABLE} f left join statements s using (day) where s.day is null"
    [test] = bench.check(data_test("signed_off", sql, "relationships", [STATEMENTS])).tests
    assert (test.failures, test.rows_excused) == (failures, excused)


def test_a_mistyped_landing_lag_is_pointed_out(bench):
    bench.policy = {"landing_lag": {"raw.statments": 2}}
    assert "Did you mean `raw.statements`?" in " ".join(bench.check(not_null("fee")).notes)


def test_a_filter_that_misses_the_window_is_tried_on_the_whole_model(bench):
    bench.warehouse = DuckDB
    bench.sql = nulls_on("2026-03-02")
    [test] = bench.check(not_null("fee", where="day < date '2026-03-10'")).tests
    assert (test.status, test.scope) == ("fail", "model")


def test_a_landing_lag_as_long_as_the_window_is_no_pass(bench):
    bench.policy = {"landing_lag": {"raw.statements": 7}}
    sql = f"select f.day from {TABLE} f left join statements s using (day) where s.day is null"
    gate = bench.check(not_null("fee"), data_test("signed_off", sql, "relationships", [STATEMENTS]))
    assert (gate.status, gate.reason_code) == ("inconclusive", "test_saw_no_rows")


def test_a_key_in_the_window_may_not_appear_before_it(bench):
    bench.model["meta"] = {"grain": ["fee_id"]}
    bench.production("update fct_fees set fee_id = 0 where fee_id = 200")
    assert [finding.rule for finding in bench.check(not_null("fee")).errors] == ["production_grain"]
    bench.production("update fct_fees set fee_id = 210 where fee_id = 0 and day < '2026-03-20'")
    assert bench.check(not_null("fee")).errors == []


def test_east_of_utc_no_bound_lies_before_the_year_one(bench):
    column = TimeColumn("at", "bigquery", Kind.INSTANT, "day", "Asia/Tokyo")
    assert column.since(0) == "at >= TIMESTAMP '0001-01-01 00:00:00+00:00' OR at IS NULL"


def test_a_date_of_minus_infinity_is_old(bench):
    bench.warehouse = DuckDB  # BigQuery has no such date
    bench.production("update fct_fees set day = '-infinity'")
    assert [finding.rule for finding in bench.check(not_null("fee")).errors] == ["stale_data"]
