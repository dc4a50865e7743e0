"""Periods' names, and how far a model is closed."""

from datetime import UTC, date, datetime

import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.ledger.periods import ClosedPeriod, closed_through, in_order
from certification_pipeline.pipeline.close.names import period_named
from certification_pipeline.report.periods import Code, Period, PeriodCheck, Reopening

NOW = datetime(2027, 1, 5, tzinfo=UTC)
P1 = Period(name="P1", first=date(2026, 1, 5), last=date(2026, 2, 1))


def named(typed, *days):
    first, last = (*map(date.fromisoformat, days), None, None)[:2]
    return period_named(typed, first, last, [P1])


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (("2024-02",), ("2024-02", "2024-02-01", "2024-02-29")),
        ((" 2026-q4",), ("2026-Q4", "2026-10-01", "2026-12-31")),
        (("2026",), ("2026", "2026-01-01", "2026-12-31")),
        (("P1",), ("P1", "2026-01-05", "2026-02-01")),
        (("Jän 26", "2026-01-02", "2026-01-02"), ("Jän 26", "2026-01-02", "2026-01-02")),
    ],
)
def test_a_name_gives_its_days(typed, expected):
    period = named(*typed)
    assert (period.name, str(period.first), str(period.last)) == expected


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (("2026-13",), "needs --from and --to"),
        (("November", "2026-11-01"), "needs --from and --to"),
        (("2026-11", "2026-11-02", "2026-11-30"), "runs from 2026-11-01"),
        (("P1", "2026-01-01", "2026-01-31"), "runs from 2026-01-05"),
        (("P2", "2026-03-01", "2026-02-01"), "is before --from"),
        (("../<b>", "2026-02-01", "2026-03-01"), "up to 64 letters"),
    ],
)
def test_a_wrong_period_gets_a_message(typed, message):
    with pytest.raises(InputError, match=message):
        named(*typed)


def closed(words):
    name, _, state = words.partition(":")
    is_faulty = state in ("changed", "expired")
    return ClosedPeriod(
        period=named(name),
        close="id",
        subject="model.a.b",
        closed_at=NOW,
        prepared_by="ann",
        code=Code(commit="c", digest="d"),
        reopening=Reopening(by="ann", reason="Why", at=NOW) if state == "reopened" else None,
        fault=PeriodCheck(period=name, close="id", found=state) if is_faulty else None,
    )


@pytest.mark.parametrize(
    ("periods", "through"),
    [
        ("", None),
        ("2026-11 2026-09:expired 2026-10", "2026-11-30"),
        ("2026-09 2026-11", "2026-09-30"),
        ("2026-09 2026-10:reopened 2026-11", "2026-09-30"),
        ("2026-09:reopened 2026-10", None),
        ("2026-09:changed 2026-10", None),
        ("2026-Q3 2026-08:changed", "2026-07-31"),
        ("2026-Q3 2026-07:reopened 2026-10", "2026-10-31"),
        ("2026-Q3:reopened 2026-07 2026-08", "2026-08-31"),
    ],
)
def test_a_model_is_closed_through_the_day_before_its_first_gap(periods, through):
    found = closed_through(in_order(map(closed, periods.split())))
    assert (found and str(found)) == through
