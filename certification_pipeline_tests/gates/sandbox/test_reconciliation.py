"""A table that is alive: sound set-ups keep their label for a month, and damage loses it."""

from dataclasses import dataclass
from datetime import timedelta

import pytest

from certification_pipeline.project.nodes import Column, Partitioning
from certification_pipeline_tests.gates.sandbox.bench import (
    NOW,
    RAW,
    TABLE,
    TightCap,
    data_test,
    not_null,
)

FEE = Column("fee", meta={"additivity": "additive"})
DAILY = {"meta": {"grain": ["fee_id"], "period_column": "day"}, "columns": (FEE,)}
INCREMENTAL = DAILY | {"materialized": "incremental", "partitioning": Partitioning("day")}


class Calendar:
    """Certifies day after day, and keeps the record as the ledger does."""

    def __init__(self, bench, model=DAILY, sql=None):
        self.bench, self.now, self.record, self.code = bench, NOW, [], "first"
        bench.model, bench.production_policy, bench.sql = dict(model), {}, sql or bench.sql
        self.template = bench.sql

    def dated(self, sql):
        return sql.replace("{today}", f"date '{self.now.date()}'")

    def do(self, sql):
        self.bench.production(self.dated(sql.replace("{model}", self.template)))

    def next_day(self):
        self.now += timedelta(1)

    def certify(self, *tests):
        self.bench.sql = self.dated(self.template)
        gate = self.bench.check(
            not_null("fee_id"), *tests, now=self.now, code=self.code, earlier=list(self.record)
        )
        if digests := gate.sandbox.digests:
            self.record.append(type(digests).model_validate_json(digests.model_dump_json()))
        return gate

    def outcome(self):
        gate = self.certify()
        return (
            gate.reason_code
            or ", ".join(f.rule for f in gate.findings)
            or gate.sandbox.claims["reconciled"]
        )


LOAD = """
    insert into raw_fees
    select (select max(fee_id) from raw_fees) + 1 + range, range, {today}, 10, 'a@example.com'
    from range(3);"""
LATE = "insert into raw_fees select max(fee_id) + 1, 1, {today} - 2, 7, '' from raw_fees;"
REBUILD = "create or replace table fct_fees as {model};"


def rebuild_last(days):
    recent = f"day > {{today}} - {days}"
    insert = f"insert into fct_fees from ({{model}}) where {recent};"
    return f"delete from fct_fees where {recent}; {insert}"


@dataclass
class SetUp:
    before_the_build: str = LOAD
    build: str = REBUILD
    after_the_build: str = "select 1"
    model: dict | None = None
    sql: str = "select * from raw_fees"
    start: str = REBUILD


SET_UPS = {
    "a dimension whose source loads after the build": SetUp(
        "select 1",
        after_the_build=LOAD
        + "update raw_fees set fee = fee + 1 where fee_id % 7 = day({today}) % 7",
        model={"meta": {"grain": ["fee_id"]}, "columns": (FEE,)},
    ),
    "late facts with a look-back": SetUp(
        build=rebuild_last(4), after_the_build=LATE, model=INCREMENTAL
    ),
    "an incremental model that joins current prices": SetUp(
        LOAD + "update prices set price = price + 1",
        rebuild_last(1),
        model=INCREMENTAL,
        sql="select f.* replace ((fee * price)::decimal(9, 2) as fee) from raw_fees f, prices",
        start="create table prices as select 1 as price;" + REBUILD,
    ),
    "purged source history": SetUp(
        LOAD + "delete from raw_fees where day < {today} - 10", rebuild_last(1), model=INCREMENTAL
    ),
    "insert_overwrite on the window's start": SetUp(
        build=rebuild_last(7),
        model=INCREMENTAL,
        sql="select * from raw_fees where day > {today} - 7",
        start="select 1",
    ),
    "microbatch from its beginning": SetUp(
        build=rebuild_last(2),
        model=INCREMENTAL
        | {"incremental_strategy": "microbatch", "config": {"begin": "2026-03-15"}},
        start="delete from fct_fees where day < '2026-03-15'",
    ),
    "partition expiry": SetUp(
        build=rebuild_last(1) + "delete from fct_fees where day <= {today} - 20",
        model=INCREMENTAL | {"config": {"partition_expiration_days": 20}},
        start="delete from fct_fees where day <= {today} - 20",
    ),
    "a parent that is a view": SetUp(
        after_the_build=LATE,
        sql="select * from staged",
        start="create view staged as from raw_fees;" + REBUILD,
    ),
    "a model that reads today's date": SetUp(
        sql="select *, current_date - day as age, now()::timestamp as built from raw_fees",
        build=REBUILD + "update fct_fees set age = age - 1",
    ),
}


@pytest.mark.parametrize("name", SET_UPS)
def test_a_sound_set_up_stays_certified_for_a_month_and_not_once_it_is_damaged(bench, name):
    set_up = SET_UPS[name]
    calendar = Calendar(bench, set_up.model or DAILY, set_up.sql)
    calendar.do(set_up.start)
    for day in range(31):
        gate = calendar.certify()
        assert (gate.status, gate.sandbox.claims.get("reconciled")) == ("passed", "held"), (
            day,
            gate,
        )
        calendar.next_day()
        calendar.do(f"{set_up.before_the_build};{set_up.build};{set_up.after_the_build}")
    assert calendar.certify().status == "passed"
    calendar.do("update fct_fees set fee = fee + 0.01 where day = {today} - 9")
    assert [finding.rule for finding in calendar.certify().errors] == ["production_differs"]


@pytest.mark.parametrize(
    "damage",
    [
        "update fct_fees set fee = fee * -10",
        "delete from fct_fees where fee_id % 10 > 0",
        "update fct_fees set fee = fee * 2 where day < '2026-03-10'",
        "update fct_fees set email = 'x' where day = '2026-03-31'",
        "insert into fct_fees values (999, 1, '2026-03-31', 0, '')",
        "alter table fct_fees drop column email",
    ],
)
def test_damage_fails_at_once_and_until_it_is_mended(bench, damage):
    calendar = Calendar(bench, INCREMENTAL)
    assert calendar.outcome() == "held"
    calendar.do(damage)
    assert calendar.outcome() == "production_differs"
    calendar.next_day()
    calendar.do(LOAD)
    assert "production_differs" in calendar.outcome()
    calendar.do(REBUILD)
    assert calendar.outcome() == "held"


def test_the_finding_names_the_months_columns_rows_and_money(bench):
    calendar = Calendar(bench)
    calendar.certify()
    calendar.do("update fct_fees set fee = fee * 2, email = 'x' where day < '2026-03-10'")
    gate = calendar.certify()
    assert "24 rows differ in `fee` and `email`, in 2026-03." in gate.errors[0].message
    assert "fee in 2026-03 is 1,140.00, and the code gives 900.00." in gate.errors[0].message
    assert gate.sandbox.production_sample.masked == ("email",)


def test_a_slice_may_not_go_back_to_what_it_once_was(bench):
    calendar = Calendar(bench)
    calendar.certify()
    calendar.next_day()
    calendar.do(LOAD + REBUILD)
    calendar.certify()
    calendar.do("delete from fct_fees where day = {today};" + LOAD)
    assert [calendar.outcome(), calendar.outcome()] == ["production_differs"] * 2


def test_a_table_behind_its_inputs_is_certified_as_of_when_it_held(bench):
    calendar = Calendar(bench)
    calendar.certify()
    calendar.next_day()
    calendar.do(LATE)
    gate = calendar.certify()
    assert [(f.rule, f.severity) for f in gate.findings] == [("production_behind", "warning")]
    assert gate.sandbox.reconciliation.as_of == NOW


def test_a_tie_out_does_not_fail_a_table_for_what_was_loaded_after_its_build(bench):
    tie_out = data_test("tie", f"from raw_fees anti join {TABLE} using (fee_id)", parents=[RAW])
    calendar = Calendar(bench)
    calendar.certify(tie_out)
    calendar.do(LATE)
    gate = calendar.certify(tie_out)
    assert (gate.status, gate.sandbox.claims["production_tests"]) == ("passed", "unchecked")
    calendar.do("delete from fct_fees where fee_id = 100")
    assert "production_test" in [finding.rule for finding in calendar.certify(tie_out).errors]


def change_the_code(calendar):
    assert calendar.outcome() == "held"
    calendar.template = "select * replace ((fee * 2)::decimal(9, 2) as fee) from raw_fees"
    calendar.code = "second"


def test_new_code_waits_for_its_table_but_hides_no_damage(bench):
    calendar = Calendar(bench)
    change_the_code(calendar)
    calendar.now += timedelta(5)
    assert [calendar.outcome(), calendar.outcome()] == ["waiting_for_production"] * 2
    calendar.do("update fct_fees set fee = 0 where fee_id = 100")
    assert calendar.outcome() == "production_differs"
    calendar.do(REBUILD)
    assert calendar.outcome() == "held"


@pytest.mark.parametrize(
    ("model", "policy", "outcome"),
    [
        (DAILY, {}, "waiting_for_production"),
        (DAILY, {"ignore_columns": ["Email"]}, "held"),
        (INCREMENTAL, {}, "held"),
    ],
)
def test_a_table_that_still_has_a_dropped_column_is_waited_for(bench, model, policy, outcome):
    calendar = Calendar(bench, model)
    bench.production_policy = policy
    assert calendar.outcome() == "held"
    calendar.template, calendar.code = "select * exclude (email) from raw_fees", "second"
    assert calendar.outcome() == outcome
    calendar.do(REBUILD)
    assert calendar.outcome() == "held"


def test_an_incremental_model_keeps_its_history_through_a_forward_only_change(bench):
    calendar = Calendar(bench, INCREMENTAL)
    change_the_code(calendar)
    assert calendar.outcome() == "waiting_for_production"
    for _ in range(30):
        calendar.next_day()
        calendar.do(LOAD + rebuild_last(1))
        assert calendar.outcome() == "production_behind"
    calendar.do("update fct_fees set fee = 0 where fee_id = 100")
    assert calendar.outcome() == "production_differs"


def test_with_no_record_a_difference_is_waited_for_and_then_fails(bench):
    calendar = Calendar(bench)
    calendar.do("update fct_fees set fee = 0 where fee_id = 100")
    outcomes = []
    for _ in range(3):
        outcomes.append(calendar.outcome())
        calendar.next_day()
    assert outcomes == ["waiting_for_production", "waiting_for_production", "production_differs"]


def test_the_claim_ends_before_a_day_that_is_still_filling(bench):
    calendar = Calendar(bench)
    calendar.do("delete from fct_fees where day = {today} and client_id = 1")
    gate = calendar.certify()
    assert (gate.status, str(gate.sandbox.reconciliation.last_day)) == ("passed", "2026-03-30")


@pytest.mark.parametrize(
    ("policy", "outcome"),
    [
        ({}, "production_differs"),
        ({"since": "2026-03-05"}, "held"),
        ({"since": 20}, "held"),
        ({"ignore_columns": ["FEE"]}, "held"),
        ({"tolerance": {"fee": 0.01}}, "held"),
    ],
)
def test_the_policy_can_narrow_it(bench, policy, outcome):
    calendar = Calendar(bench)
    bench.production_policy = policy
    calendar.certify()
    calendar.do("update fct_fees set fee = fee + 0.01 where day = '2026-03-04'")
    assert calendar.outcome() == outcome


@pytest.mark.parametrize(
    ("mode", "policy"), [("rehearsal", {}), ("certification", {"reconcile": "warning"})]
)
def test_where_it_does_not_block_it_warns_and_claims_nothing(bench, mode, policy):
    calendar = Calendar(bench, sql="select * replace (fee + 1 as fee) from raw_fees")
    bench.mode, bench.production_policy = mode, policy
    gate = calendar.certify()
    assert [(f.rule, f.severity) for f in gate.findings] == [("production_differs", "warning")]
    assert (gate.status, gate.sandbox.claims.get("reconciled")) == ("passed", None)


def test_where_only_the_window_fits_the_claim_names_its_dates(bench):
    calendar = Calendar(bench, INCREMENTAL)
    bench.warehouse = TightCap
    assert calendar.certify().sandbox.reconciliation.scope.startswith(
        "from 2026-03-25 to 2026-03-31"
    )


def test_a_volatile_measure_is_a_finding_and_no_claim(bench):
    gate = Calendar(bench, sql="select * replace (fee * random() as fee) from raw_fees").certify()
    assert [finding.rule for finding in gate.findings] == ["volatile_column"]
    assert "reconciled" not in gate.sandbox.claims


def test_a_column_whose_order_the_sql_leaves_open_is_found_by_building_twice(bench):
    bench.production("create macro shuffled() as random()")
    rows = "(select *, shuffled() as r from raw_fees)"
    sql = f"select * exclude (r), row_number() over (order by r) as n from {rows}"
    calendar = Calendar(bench, sql=sql)
    calendar.do(REBUILD)
    gate = calendar.certify()
    assert (gate.status, gate.sandbox.reconciliation.left_out) == ("passed", ("n",))


def test_the_record_grows_with_the_slices_that_change_and_not_with_the_runs(bench):
    calendar = Calendar(bench)
    for _ in range(3):
        calendar.certify()
    calendar.do(LATE + REBUILD)
    calendar.certify()
    assert [len(digests.slices) for digests in calendar.record] == [30, 0, 0, 1]
