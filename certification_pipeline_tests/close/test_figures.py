"""What counts as a change to a closed period's rows. No dbt is needed for these."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from certification_pipeline.gates.sandbox.production import closed_figures
from certification_pipeline.gates.sandbox.production.closed_figures import Closed
from certification_pipeline.pipeline.close.names import period_named
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline.report.periods import Figures, Method, ModelClose
from certification_pipeline.warehouses.base import Table
from certification_pipeline_tests.compare.conftest import duck  # noqa: F401

TABLE = """
    from (values
      (1, timestamptz '2026-10-31 22:59:00+00', 1.00, 0.1e0, 'a'),
      (2, timestamptz '2026-10-31 23:00:00+00', 2.00, 0.2e0, 'b'),
      (3, timestamptz '2026-11-30 22:59:00+00', 4.00, 0.3e0, 'c'),
      (4, timestamptz '2026-11-30 23:00:00+00', 8.00, 0.4e0, 'd')
    ) t(id, booked, "Fee, net", share, note)
"""
KEYED = Method(
    period_column="booked", time_zone="Europe/Berlin", key=("id",), additive=("Fee, net",)
)
KEYLESS = KEYED.model_copy(update={"key": ()})


@pytest.fixture
def close(duck):  # noqa: F811
    def closed(name, method):
        period, layout = period_named(name, None, None, ()), closed_figures.layout_for(method)
        digest = closed_figures.within(period, duck.digests(TABLE, layout), layout)
        figures = Figures.of(digest)
        record = ModelClose.model_construct(figures=figures, digests=digest.columns, method=method)
        return Closed(period, "id", record)

    return closed


@pytest.fixture
def check(duck):  # noqa: F811
    def checked(sql, *periods, **config):
        duck.connection.execute(f"create or replace table fees as {sql}")
        model, plans = (
            Model("model.a.fees", "fees", Relation(None, None, "fees"), config=config),
            [],
        )
        session = SimpleNamespace(
            columns=lambda _: duck.rows(Table("fees", "from fees")).fields,
            run=lambda plan: plans.append(plan) or duck.run(plan),
        )
        warehouse = SimpleNamespace(dialect="duckdb", bills=False)
        now = datetime(2026, 12, 30, tzinfo=UTC)
        checks = closed_figures.check_production(model, periods, warehouse, session, now)
        assert sum(len(plan.probes) for plan in plans) <= 1
        return [(each.found, *each.changed_columns) for each in checks.values()]

    return checked


def test_days_are_in_the_time_zone_of_the_close(close):
    figures = close("2026-11", KEYED).record.figures
    assert (figures.rows, figures.totals) == (2, {"Fee, net": 6})


@pytest.mark.parametrize("method", [KEYED, KEYLESS], ids=["keyed", "keyless"])
@pytest.mark.parametrize(
    ("columns", "found"),
    [
        ("*, 1 as added", ("same",)),
        ('* replace ("Fee, net"::decimal(20, 6) as "Fee, net")', ("same",)),
        ("* replace (share + 1e-15 as share)", ("same",)),
        ("* replace (if(id in (1, 4), 'x', note) as note)", ("same",)),
        ("* replace (share + 1e-4 as share)", ("changed", "share")),
        ("* replace (translate(note, 'bc', 'cb') as note)", ("changed", "note")),
        ("* replace (if(id = 2, null, note) as note)", ("changed", "note")),
        ("* exclude (note)", ("changed", "note")),
        ("* exclude (booked)", ("changed", "booked")),
    ],
)
def test_what_is_a_change(close, check, method, columns, found):
    assert check(f"select {columns} from ({TABLE})", close("2026-11", method)) == [found]


def test_periods_that_were_closed_in_different_ways_share_one_statement(close, check):
    periods = close("2026-10", KEYLESS), close("2026-11", KEYED), close("2026-Q4", KEYED)
    edited = f"select * replace (if(id = 4, 'x', note) as note) from ({TABLE})"
    assert check(edited, *periods) == [("same",), ("same",), ("changed", "note")]


@pytest.mark.parametrize(
    ("rows", "days", "found"),
    [
        ("* from t where id > 2", 60, "expired"),
        ("* from t where id > 2", 61, "changed"),
        ("* replace ('x' as note) from t", 10, "changed"),
        ("* from t", 10, "same"),
    ],
)
def test_only_rows_that_the_declared_retention_can_have_removed_expire(
    close, check, rows, days, found
):
    sql = f"with t as ({TABLE}) select {rows}"
    assert check(sql, close("2026-11", KEYED), partition_expiration_days=days)[0][0] == found
