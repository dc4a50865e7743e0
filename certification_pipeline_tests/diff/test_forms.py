from decimal import Decimal

import pytest

from certification_pipeline.render.diff import html, markdown, terminal
from certification_pipeline.report.diff import (
    ColumnChange,
    Diff,
    ModelDiff,
    PeriodTotal,
    RowChanges,
    Weakening,
)


def total(period, base, head, column="fee_usd"):
    return PeriodTotal(period=period, column=column, base=Decimal(base), head=Decimal(head))


def diff_of(outcome="differs", weakened=(), **details):
    return Diff(
        base="9f2c" * 10,
        models=(ModelDiff(subject="model.p.fct", name="fct", outcome=outcome, **details),),
        weakened=weakened,
    )


MOVED = total("2026-10", "5", "5.01"), total("2026-11", "132817.260000000", "134021.73")
FEES = diff_of(
    key=("id",),
    rows=RowChanges(base=18000, head=18000, added=0, removed=0, changed=4500),
    columns=(ColumnChange(name="fee_usd", change="values", rows=4500),),
    totals=MOVED,
    all_totals=(total("2026-09", "-66000", "-66000"), *MOVED),
    exposures=("month_end_fee_close",),
)


def test_the_text_starts_with_the_largest_move():
    assert terminal.text(FEES).splitlines()[0] == (
        "fee_usd in 2026-11: 132,817.26 → 134,021.73 (+0.91%), 4,500 of 18,000 rows."
        " Read by month_end_fee_close."
    )


def test_the_page_charts_every_month_before_and_after():
    page = html.page(FEES)

    assert page.count("<rect") == 6
    assert '<rect x="0.0%" width="33.0%"' in page  # a negative total ends at zero
    assert "head 134,021.73" in page


def test_without_figures_it_names_only_what_changes():
    page = markdown.page(FEES.without_figures())

    assert page.startswith("**fct differs: fee_usd changes. Read by month_end_fee_close.**")
    assert not any(figure in page for figure in ("132", "4,500", "18,000"))


def test_users_text_stays_text_and_a_total_may_be_no_number():
    name = "<img src=x> @everyone \x1b[2J"
    totals = (total(None, "NaN", "Infinity", name),)
    weakened = (Weakening(subject="model.p.fct", path="a.yml", message=name),)
    rows = RowChanges(base=1, head=1, added=1, removed=1, changed=0)
    diff = diff_of(rows=rows, totals=totals, all_totals=totals, weakened=weakened)

    assert "NaN → Infinity, 1 of 1 row" in terminal.text(diff)
    assert "\x1b" not in terminal.text(diff)
    assert "<img" not in html.page(diff)
    assert "<img" not in markdown.page(diff).replace("\\<", "")


@pytest.mark.parametrize(
    ("outcome", "since", "codes"),
    [
        ("same", None, (0, 0)),
        ("same", "2026-11-24", (0, 3)),
        ("differs", None, (0, 1)),
        ("added", None, (0, 1)),
        ("removed", None, (0, 1)),
        ("failed", None, (1, 1)),
        ("inconclusive", None, (3, 3)),
    ],
)
def test_exit_codes_without_and_with_expect_same(outcome, since, codes):
    diff = diff_of(outcome, since=since)

    assert (diff.exit_code(expect_same=False), diff.exit_code(expect_same=True)) == codes
