"""What only DuckDB runs before a table."""

from contextlib import closing

import pytest

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Assignment, Plan, Probe, QueryError, Table

ZONE = "current_setting('timezone')"


@pytest.fixture
def warehouse(database):
    output = {"type": "duckdb", "path": database.name, "settings": {"TimeZone": "Europe/Oslo"}}
    warehouse = open_warehouse(Target("finance", "prod", output, database.parent), SandboxPolicy())
    with closing(warehouse):
        yield warehouse


@pytest.fixture
def session(warehouse):
    with warehouse.session(limited()) as opened:
        yield opened


def limited(**limits):
    return Assignment("model.finance.fees", SandboxPolicy(**limits), "run")


@pytest.mark.parametrize(
    ("statement", "value", "inside", "after"),
    [
        ("set integer_division = true", "3 / 2", 1, 1.5),
        ("SET SESSION integer_division TO true", "3 / 2", 1, 1.5),
        ("set time zone 'Asia/Tokyo'", ZONE, "Asia/Tokyo", "Europe/Oslo"),
        ("set memory_limit = '1TB'", "current_setting('memory_limit')", "4.0 GiB", "4.0 GiB"),
        ("create macro if not exists one() as 1", "one()", 1, 1),
    ],
)
def test_a_setting_holds_for_one_table_and_raises_no_limit(
    session, statement, value, inside, after
):
    table = Table("certify__model", f"select {value} as inside", setup=(statement,))
    probe = Probe(f"select inside, {value} as after from certify__model")
    assert session.run(Plan((table,), (probe,)))[probe].row == {"inside": inside, "after": after}


def test_a_view_cannot_be_read_with_a_temp_macro(session):
    setup, config = ("create temp macro one() as 1",), {"materialized": "view"}
    with pytest.raises(QueryError, match="one"):
        session.describe(Table("certify__model", "select one() as n", setup=setup, config=config))


def test_a_session_leaves_nothing_for_the_next(warehouse):
    """The first is stopped before it can take its setting back."""
    setup = ("set global default_order = 'desc'", "create macro one() as 1")
    endless = Table("certify__model", "select sum(range) from range(1000000000000)", setup=setup)
    with warehouse.session(limited(timeout_seconds=1)) as first, pytest.raises(Inconclusive):
        first.run(Plan((endless,)))
    with warehouse.session(limited()) as second:
        second.run(Plan((Table("certify__kept", "select one()", setup=setup[1:]),), keep=True))
    probes = [
        Probe("select range as least from range(3) order by 1 limit 1"),
        Probe("select one()"),
        Probe("from certify__kept"),
    ]
    with warehouse.session(limited()) as third:
        ordered, macro, table = third.run(Plan((), tuple(probes))).values()
    assert ordered.row == {"least": 0}
    assert isinstance(macro, QueryError)
    assert isinstance(table, QueryError)


def test_each_session_has_its_own_memory_limit(warehouse):
    probe = Probe("select current_setting('memory_limit') as memory")
    for megabytes in (64, 128, 64):
        with warehouse.session(limited(memory_limit_mb=megabytes)) as session:
            assert session.run(Plan((), (probe,)))[probe].row == {"memory": f"{megabytes}.0 MiB"}
