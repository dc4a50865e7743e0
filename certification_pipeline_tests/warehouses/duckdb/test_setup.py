"""What only DuckDB runs before a table."""

from contextlib import closing

import pytest

from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Plan, Probe, QueryError, Table
from certification_pipeline_tests.warehouses.bigquery.tools import assignment

ZONE = "current_setting('timezone')"


@pytest.fixture
def session(database):
    output = {"type": "duckdb", "path": database.name, "settings": {"TimeZone": "Europe/Oslo"}}
    warehouse = open_warehouse(Target("finance", "prod", output, database.parent), SandboxPolicy())
    with closing(warehouse), warehouse.session(assignment()) as opened:
        yield opened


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
