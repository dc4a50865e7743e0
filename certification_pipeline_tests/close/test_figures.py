"""What counts as a change to a closed period's rows. No dbt is needed for these."""

from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from certification_pipeline.gates.sandbox.production import closed_figures
from certification_pipeline.gates.sandbox.production.closed_figures import Closed
from certification_pipeline.pipeline.close.names import period_named
from certification_pipeline.project.nodes import Model
from certification_pipeline.report.periods import Figures, Method, ModelClose
from certification_pipeline_tests.warehouses import sites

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

OTHER_MONTHS = "* replace (if(id in (1, 4), 'x', note) as note) from t"
SWAPPED = "* replace (translate(note, 'bc', 'cb') as note) from t"
CUT = "* from t where id > 2"
EDITS = {
    OTHER_MONTHS: ("same",),
    "*, 1 as added from t": ("same",),
    '* replace ("Fee, net"::decimal(20, 6) as "Fee, net") from t': ("same",),
    "* replace (share + 1e-15 as share) from t": ("same",),
    "* replace (share + 1e-4 as share) from t": ("changed", "share"),
    '* replace ("Fee, net" + 1 as "Fee, net") from t': ("changed", "Fee, net"),
    SWAPPED: ("changed", "note"),
    "* replace (if(id = 2, null, note) as note) from t": ("changed", "note"),
    "* exclude (note) from t": ("changed", "note"),
    "* exclude (booked) from t": ("changed", "booked"),
}
CASES = [*EDITS, CUT]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """One session, in whose database each case is a table."""
    site = sites.DuckDB(tmp_path_factory.mktemp("figures"))
    for at, sql in enumerate(CASES):
        site.execute(f"create table {sites.SCHEMA}.t{at} as with t as ({TABLE}) select {sql}")
    with site.warehouse() as warehouse, warehouse.session(sites.assignment()) as session:
        yield site, warehouse, session


@pytest.fixture
def close(opened):
    def closed(name, method):
        period, layout = period_named(name, None, None, ()), closed_figures.layout_for(method)
        days = sites.Comparer(opened[2], "duckdb").digests(f"select * {TABLE}", layout)
        digest = closed_figures.within(period, days, layout)
        figures = Figures.of(digest)
        record = ModelClose.model_construct(figures=figures, digests=digest.columns, method=method)
        return Closed(period, "id", record)

    return closed


@pytest.fixture
def check(opened, monkeypatch):
    site, warehouse, session = opened

    def checked(sql, *periods, **config):
        monkeypatch.setattr(session, "run", run := Mock(wraps=session.run))
        model = Model("model.a.fees", "fees", site.relation(f"t{CASES.index(sql)}"), config=config)
        now = datetime(2026, 12, 30, tzinfo=UTC)
        checks = closed_figures.check_production(model, periods, warehouse, session, now)
        assert sum(len(call.args[0].probes) for call in run.call_args_list) <= 1
        return [(each.found, *each.changed_columns) for each in checks.values()]

    return checked


def test_days_are_in_the_time_zone_of_the_close(close):
    figures = close("2026-11", KEYED).record.figures
    assert (figures.rows, figures.totals) == (2, {"Fee, net": 6})


@pytest.mark.parametrize("method", [KEYED, KEYLESS], ids=["keyed", "keyless"])
@pytest.mark.parametrize(("sql", "found"), EDITS.items())
def test_what_is_a_change(close, check, method, sql, found):
    assert check(sql, close("2026-11", method)) == [found]


def test_periods_that_were_closed_in_different_ways_share_one_statement(close, check):
    periods = close("2026-10", KEYLESS), close("2026-11", KEYED), close("2026-Q4", KEYED)
    assert check(OTHER_MONTHS, *periods) == [("changed", "note"), ("same",), ("changed", "note")]


@pytest.mark.parametrize(
    ("sql", "days", "found"),
    [
        (CUT, 60, "expired"),
        (CUT, 61, "changed"),
        (SWAPPED, 9, "changed"),
        (OTHER_MONTHS, 9, "same"),
    ],
)
def test_only_rows_that_the_declared_retention_can_have_removed_expire(
    close, check, sql, days, found
):
    assert check(sql, close("2026-11", KEYED), partition_expiration_days=days)[0][0] == found
