"""What every warehouse must do with a plan."""

from decimal import Decimal
from math import isnan

import pytest

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.nodes import Column, Constraint
from certification_pipeline.project.seeds import seed_query
from certification_pipeline.warehouses.base import Plan, Probe, QueryError, Table
from certification_pipeline.warehouses.spelling import spelling_of
from certification_pipeline_tests.warehouses.sites import SCHEMA

FEES = f"{SCHEMA}.fees"
A, B = "certify__a", "certify__b"
TOTAL = Probe(f"SELECT COUNT(*) AS n, SUM(id) AS total FROM {B}")


def failure(session, *tables):
    with pytest.raises(QueryError) as raised:
        session.run(Plan(tables))
    return raised.value


def test_a_table_reads_earlier_ones_and_a_plan_can_be_run_again(site, session):
    parent = Table(A, f"SELECT id FROM {site.fees} WHERE id < 4 -- a closing comment")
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


def test_an_earlier_table_has_its_contracts_types(session, site):
    parent = Table(A, "SELECT 1 AS id", (Column("id", data_type=site.double),))
    assert session.describe(Table(B, f"SELECT id FROM {A}"), [parent])[0].type == site.double


def test_a_setup_holds_for_its_own_table_alone(warehouse, session, site):
    parent = Table(
        A,
        f"SELECT {site.scaled}(id) AS id FROM {site.fees} WHERE id > {site.floor_id}",
        setup=(site.variable, site.function.format(2)),
    )
    child = Table(B, f"SELECT {site.scaled}(id) AS id FROM {A}", setup=(site.function.format(10),))
    assert all(map(warehouse.can_set_up, parent.setup))
    assert session.run(Plan((parent, child), (TOTAL,)))[TOTAL].row == {"n": 2, "total": 780}
    assert failure(session, parent, Table(B, child.sql)).table == B


def test_lines_count_from_the_query_and_not_from_its_setup(session, site):
    with pytest.raises(QueryError) as raised:
        session.describe(Table(A, "SELECT 1,\n  nothing", setup=(site.function.format(2),)))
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
        "set role builder",
        "set transaction read write",
        "with none as (select 1) delete from marts.fees where true",
        "",
    ],
)
def test_a_setup_may_keep_nothing_and_loosen_nothing(warehouse, session, statement):
    assert not warehouse.can_set_up(statement)
    error = failure(session, Table(A, "SELECT 1 AS id", setup=(statement,)))
    assert (error.table, error.part, error.statement) == (A, "setup", statement)


def test_edits_change_the_table_before_the_next_reads_it(session, site):
    edits = (
        f"DELETE FROM {A} WHERE id > 2",
        f"UPDATE {A} SET id = {site.scaled}(id) WHERE id = 2 -- to 200",
        f"INSERT INTO {A} (id) SELECT id FROM {site.fees} WHERE id = 20",
        f"MERGE INTO {A} AS t USING (SELECT 1 AS id) AS s ON t.id = s.id WHEN MATCHED THEN DELETE",
    )
    parent = Table(
        A, f"SELECT id FROM {site.fees}", setup=(site.function.format(100),), edits=edits
    )
    plan = Plan((parent, Table(B, f"SELECT id FROM {A}")), (TOTAL,))
    assert session.run(plan)[TOTAL].row == {"n": 2, "total": 220}


@pytest.mark.parametrize(
    "edit",
    [
        f"DELETE FROM {FEES} WHERE TRUE",
        f"DELETE FROM {A} WHERE TRUE",
        f"DELETE FROM {SCHEMA}.{B} WHERE TRUE",
        f"DELETE FROM {B} WHERE TRUE; DROP TABLE {FEES}",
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


def test_a_probe_may_return_many_rows_or_none_and_needs_no_table(site, session):
    def rows(condition):
        query = f"SELECT id, fee, id = 1 AS flagged FROM {site.fees} WHERE {condition} LIMIT 100"
        return Probe(query, f"SELECT 'x' AS word FROM {site.fees} LIMIT 2", many=True)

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


def test_a_seeds_rows_are_a_query(site, session):
    columns = [("id", "bigint"), ("Its name", spelling_of(site.dialect).text)]
    for rows, expected in (([["1", "it's \\"], ["2"]], {1: "it's \\", 2: None}), ([], {})):
        seed = Table(A, seed_query(site.dialect, columns, rows))
        probe = Probe(f"SELECT * FROM {A} LIMIT 9", many=True)
        found = session.run(Plan((seed,), (probe,)))[probe].rows
        assert {row["id"]: row["Its name"] for row in found} == expected


def test_a_nan_is_an_answer(session, site):
    probe = Probe(f"SELECT CAST('NaN' AS {site.double}) AS total", many=True)
    assert isnan(session.run(Plan(probes=(probe,)))[probe].row["total"])


def test_a_function_is_found_once_it_is_deployed(site, session):
    assert not session.has_function(site.relation("net"))
    site.deploy_function("net")
    with site.session() as later:
        assert later.has_function(site.relation("net"))


def test_production_has_the_columns_that_its_query_has(site, session):
    assert session.columns(site.relation("fees")) == session.describe(
        Table(A, f"SELECT * FROM {site.fees}")
    )
    assert session.columns(site.relation("nothing")) is None


def test_kept_tables_outlive_a_later_plan_that_fails(session):
    session.run(Plan((Table(A, "SELECT 'x' AS word"),), keep=True))
    failure(session, Table("certify__broken", f"SELECT CAST(word AS BIGINT) AS id FROM {A}"))
    counted = Table(B, f"SELECT LENGTH(word) AS id FROM {A}")
    assert [field.name for field in session.describe(counted)] == ["id"]
    assert session.run(Plan((counted,), (TOTAL,)))[TOTAL].row == {"n": 1, "total": 1}


def test_one_broken_probe_hides_no_other(session):
    misspelt = Probe(f"SELECT MAX(di) AS n FROM {B}")
    breaks = Probe(f"SELECT MAX(CAST(word AS BIGINT)) AS n FROM {B}")
    answers = session.run(
        Plan((Table(B, "SELECT 1 AS id, 'x' AS word"),), (misspelt, breaks, TOTAL))
    )
    assert (answers[misspelt].saw_data, answers[breaks].saw_data) == (False, True)
    assert answers[TOTAL].row["n"] == 1


@pytest.mark.parametrize(
    "sql",
    [
        f"DELETE FROM {FEES} WHERE TRUE",
        f"SELECT 1 AS id; DELETE FROM {FEES} WHERE TRUE",
        f"SELECT 1 AS id) AS one; COMMIT; DELETE FROM {FEES} WHERE TRUE; SELECT * FROM (SELECT 1",
        f"WITH gone AS (DELETE FROM {FEES} WHERE TRUE RETURNING id) SELECT id FROM gone",
    ],
)
def test_nothing_but_one_query_runs(site, session, sql):
    with pytest.raises((QueryError, Inconclusive)):
        session.run(Plan((Table(A, site.qualified(sql)),)))
    rows = Table(B, f"SELECT id FROM {site.fees}")
    assert session.run(Plan((rows,), (TOTAL,)))[TOTAL].row["n"] == 20
