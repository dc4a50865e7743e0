"""One self-contained page, with a chart of each measure by month."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from certification_pipeline.render.diff import wording
from certification_pipeline.render.html import render
from certification_pipeline.report.diff import Diff, ModelDiff, PeriodTotal


@dataclass(frozen=True)
class Bar:
    """Its place is in per cent of the chart's width."""

    side: str
    left: float
    width: float
    amount: str


@dataclass(frozen=True)
class Month:
    name: str
    bars: list[Bar]
    has_moved: bool


def page(diff: Diff) -> str:
    return render("diff.html", diff=diff, wording=wording, charts=_charts)


def _charts(model: ModelDiff) -> Iterator[tuple[str, list[Month]]]:
    by_column = attrgetter("column")
    moved = {(total.column, total.period) for total in model.totals}
    for column, group in groupby(sorted(model.all_totals, key=by_column), by_column):
        totals = list(group)
        ends = [0.0, *(end for total in totals for end in _ends(total))]
        low, span = min(ends), (max(ends) - min(ends)) / 100 or 1
        months = []
        for total in totals:
            sides = zip(("base", "head"), _ends(total), wording.amounts(total), strict=True)
            bars = [
                Bar(side, (min(e, 0) - low) / span, abs(e) / span, text) for side, e, text in sides
            ]
            months.append(Month(wording.month(total), bars, (column, total.period) in moved))
        yield column, months


def _ends(total: PeriodTotal) -> list[float]:
    return [float(amount) if amount.is_finite() else 0.0 for amount in (total.base, total.head)]
