"""What every warehouse must do with a plan."""

from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from math import isnan

import duckdb
import pytest

from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Column, Constraint, Relation
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses import WAREHOUSES, open_warehouse
from certification_pipeline.warehouses.base import Plan, Probe, QueryError, Table
from certification_pipeline_tests.warehouses.bigquery.tools import assignment, target

A, B = "certify__a", "certify__b"
TOTAL = Probe(f"SELECT COUNT(*) AS n, SUM(id) AS total FROM {B}")


@dataclass
class Dialect:
    fees: str
    function: str
    """Declares `scaled`, given its factor."""
    variable: str
    """Sets `floor_id` to 18."""
    floor_id: str
    double: str


DIALECTS = {
    "bigquery": Dialect(
        "`acme-prod`.marts.fees",
        "create temp function scaled(x int64)\nas (x * {})",
        "declare floor_id int64 default 9 * 2 -- the last two",
        "floor_id",
        "FLOAT64",
    ),
    "duckdb": Dialect(
        "prod.marts.fees",
        "create temp macro scaled(x)\nas x * {}",
        "set variable floor_id = 9 * 2 -- the last two",
        "getvariable('floor_id')",
        "DOUBLE",
    ),
}


@pytest.fixture(params=WAREHOUSES)
def warehouse(request):
    if request.param == "bigquery":
        chosen = target(request.getfixturevalue("server"))
    else:
        path = request.getfixturevalue("database")
        chosen = Target("finance", "prod", {"type": "duckdb", "path": path.name}, path.parent)
    with closing(open_warehouse(chosen, SandboxPolicy())) as warehouse:
        warehouse.authorize([])
        yield warehouse


@pytest.fixture
def session(warehouse):
    with warehouse.session(assignment()) as opened:
        yield opened


@pytest.fixture
def sql(warehouse):
    return DIALECTS[warehouse.dialect]


def failure(session, *tables):
    with pytest.raises(QueryError) as raised:
        session.run(Plan(tables))
    return raised.value


def test_a_table_reads_earlier_ones_and_a_plan_can_be_run_again(session, sql):
    parent = Table(A, f"SELECT id FROM {sql.fees} WHERE id < 4 -- a closing comment")
    child = Table(B, f"-- first\nWITH few AS (SELECT id FROM {A}) SELECT id * 10 AS id FROM few")
    for _ in range(2):
        assert [field.name for field in session.describe(child, [parent])] == ["id"]
        assert session.run(Plan((parent, child), (TOTAL,)))[TOTAL].row == {"n": 3, "total": 60}


def test_describe_sees_only_the_tables_that_it_is_given(session):
    child = Table(B, f"SELECT\n  *\nFROM {A}")
    for name in ("x", "y"):
        assert session.describe(child, [Table(A, f"SELECT 1 AS {name}")])[0].name == name
    with pytest.raises(QueryError) as raised:
        session.describe(child)
    assert (raised.value.table, raised.value.line) == (B, 3)
    with pytest.raises(QueryError) as raised:
        session.describe(child, [Table(A, "SELECT nothing")])
    assert raised.value.table == A


def test_an_earlier_table_has_its_contracts_types(session, sql):
    parent = Table(A, "SELECT 1 AS id", (Column("id", data_type=sql.double),))
    assert session.describe(Table(B, f"SELECT id FROM {A}"), [parent])[0].type == sql.double


def test_a_setup_holds_for_its_own_table_alone(warehouse, session, sql):
    parent = Table(
        A,
        f"SELECT scaled(id) AS id FROM {sql.fees} WHERE id > {sql.floor_id}",
        setup=(sql.variable, sql.function.format(2)),
    )
    child = Table(B, f"SELECT scaled(id) AS id FROM {A}", setup=(sql.function.format(10),))
    assert all(map(warehouse.can_set_up, parent.setup))
    assert session.run(Plan((parent, child), (TOTAL,)))[TOTAL].row == {"n": 2, "total": 780}
    assert failure(session, parent, Table(B, child.sql)).table == B


def test_lines_count_from_the_query_and_not_from_its_setup(session, sql):
    with pytest.raises(QueryError) as raised:
        session.describe(Table(A, "SELECT 1,\n  nothing", setup=(sql.function.format(2),)))
    assert raised.value.line == 2


@pytest.mark.parametrize(
    "statement",
    [
        "create table marts.kept as select 1 as x",
        "create function marts.f() as (1)",
        "delete from marts.fees where true",
        "set enable_external_access = true; select 1",
        "set @@dataset_id = 'other'",
        "declare newest default (select max(id) from marts.fees)",
        "create temp table certify__a as select 1 as x",
        "call mend()",
        "with none as (select 1) delete from marts.fees where true",
        "",
    ],
)
def test_a_setup_may_keep_nothing_and_loosen_nothing(warehouse, session, statement):
    assert not warehouse.can_set_up(statement)
    error = failure(session, Table(A, "SELECT 1 AS id", setup=(statement,)))
    assert (error.table, error.part, error.statement) == (A, "setup", statement)


def test_edits_change_the_table_before_the_next_reads_it(session, sql):
    edits = (
        f"DELETE FROM {A} WHERE id > 2",
        f"UPDATE {A} SET id = scaled(id) WHERE id = 2 -- to 200",
        f"INSERT INTO {A} (id) SELECT id FROM {sql.fees} WHERE id = 20",
        f"MERGE INTO {A} AS t USING (SELECT 1 AS id) AS s ON t.id = s.id WHEN MATCHED THEN DELETE",
    )
    parent = Table(A, f"SELECT id FROM {sql.fees}", setup=(sql.function.format(100),), edits=edits)
    plan = Plan((parent, Table(B, f"SELECT id FROM {A}")), (TOTAL,))
    assert session.run(plan)[TOTAL].row == {"n": 2, "total": 220}


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM marts.fees WHERE TRUE",
        f"DELETE FROM {A} WHERE TRUE",
        f"DELETE FROM marts.{B} WHERE TRUE",
        f"DELETE FROM {B} WHERE TRUE; DROP TABLE marts.fees",
        f"DROP TABLE {B}",
        f"UPDATE {B} SET nothing = 1 WHERE TRUE",
    ],
)
def test_an_edit_that_is_not_a_valid_change_of_its_own_rows_is_named(session, edit):
    error = failure(session, Table(A, "SELECT 1 AS id"), Table(B, "SELECT 1 AS id", edits=(edit,)))
    assert (error.table, error.part, error.statement) == (B, "edit", edit)


def test_a_table_that_breaks_on_the_data_is_named(session):
    broken = Table(B, f"SELECT CAST(word AS BIGINT) AS id FROM {A}")
    error = failure(session, Table(A, "SELECT 'x' AS word"), broken)
    assert (error.table, error.part, error.saw_data) == (B, "query", True)


def test_a_null_breaks_a_not_null_constraint_of_a_table_and_not_of_a_view(session):
    contract, required = (
        (Column("id", data_type="bigint"),),
        Constraint("not_null", ("id",), on_column=True),
    )
    parts = B, "SELECT CAST(NULL AS BIGINT) AS id", contract
    assert failure(session, Table(*parts, constraints=(required,))).part == "constraint"
    view = Table(*parts, constraints=(required,), config={"materialized": "view"})
    assert session.run(Plan((view,), (TOTAL,)))[TOTAL].row["n"] == 1


def test_a_closing_semicolon_is_refused_as_dbt_refuses_it(session):
    with pytest.raises(QueryError, match="semicolon") as raised:
        session.describe(Table(A, "SELECT\n1 AS id; -- done"))
    assert raised.value.line == 2


def test_a_probe_may_return_many_rows_or_none_and_needs_no_table(session, sql):
    def rows(condition):
        query = f"SELECT id, fee, id = 1 AS flagged FROM {sql.fees} WHERE {condition} LIMIT 100"
        return Probe(query, f"SELECT 'x' AS word FROM {sql.fees} LIMIT 2", many=True)

    flagged, plain, none = rows("id < 8"), rows("id = 3"), rows("id < 0")
    answers = session.run(Plan(probes=(flagged, plain, none)))
    assert sorted(row["fee"] for row in answers[flagged].rows) == [
        Decimal(n) / 4 for n in range(1, 8)
    ]
    assert answers[flagged].sample == [{"word": "x"}] * 2
    assert (answers[plain].row["id"], list(answers[plain].sample)) == (3, [])
    assert answers[none].rows == []
    assert session.run(Plan()) == {}


def test_a_broken_sample_costs_a_probe_of_many_rows_nothing_else(session):
    probe = Probe("SELECT TRUE AS flagged", "SELECT nothing", many=True)
    assert session.run(Plan(probes=(probe,)))[probe].rows == [{"flagged": True}]


def test_a_nan_is_an_answer(session, sql):
    probe = Probe(f"SELECT CAST('NaN' AS {sql.double}) AS total", many=True)
    assert isnan(session.run(Plan(probes=(probe,)))[probe].row["total"])


def test_a_function_is_found_once_it_is_deployed(warehouse, request):
    function = Relation(None, "marts", "net")
    with warehouse.session(assignment()) as session:
        assert not session.has_function(function)
    if warehouse.dialect == "bigquery":
        request.getfixturevalue("server").storage.routines.add("acme-prod.marts.net")
    else:
        with duckdb.connect(request.getfixturevalue("database")) as connection:
            connection.execute("create macro marts.net(x) as x")
    warehouse.authorize([])
    with warehouse.session(assignment()) as session:
        assert session.has_function(function)
