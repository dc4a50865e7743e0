"""Which rows and columns are reconciled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self

from certification_pipeline.compare import Layout, Volatility, layout_of, volatile_columns
from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.sides import Sides
from certification_pipeline.gates.sandbox.window import TimeColumn

_DAYS_IN = {"hour": 1 / 24, "day": 1, "month": 31, "year": 366}


@dataclass(frozen=True)
class Bounds:
    layout: Layout
    volatile: tuple[str, ...]
    """In lower case, as are the ignored columns."""
    ignored: tuple[str, ...]
    first_day: date | None
    has_whole_slices: bool
    """If not, a window cuts through the slices, and their digests say nothing to another run."""
    unsettled_from: date

    @classmethod
    def of(cls, sandbox: Sandbox, candidate: Candidate, sides: Sides, extent: Extent) -> Self:
        model, fields = sandbox.model, list(candidate.fields.values())
        zone = sandbox.policy.sandbox.time_zone
        layout = _without_pii(layout_of(model, fields, sandbox.dialect, zone), sandbox)
        overlaid = list(candidate.overlay.tables)
        found = volatile_columns(sandbox.project, model, sandbox.dialect, sandbox.run.now, overlaid)
        # A figure that follows today's date is the same all day, and the record explains it after.
        volatile = [
            name
            for name, volatility in found.items()
            if name in candidate.fields
            and (volatility is Volatility.EVERY_BUILD or not layout.essential([name]))
        ]
        for last in sandbox.run.earlier[-1:]:
            volatile += last.volatile if last.code == sandbox.run.code else ()
        ignored = {name.lower() for name in sandbox.policy.production.ignore_columns}
        by, column = model.partitioning, extent.partitions.candidate
        by_period = bool(by and layout.period and by.column.lower() == layout.period.lower())
        starts = list(_starts(sandbox, by_period)) if layout.period else []
        if by_period and not sides.is_whole and isinstance(column, TimeColumn):
            start = column.first_value(extent.start or 0)
            starts.append(
                date.fromisoformat(start[:10]) + timedelta(start[11:13] not in ("", "00"))
            )
        return cls(
            layout,
            tuple(dict.fromkeys(volatile)),
            tuple(name for name in candidate.fields if name in ignored),
            max(starts, default=None),
            has_whole_slices=sides.is_whole or by_period,
            unsettled_from=_unsettled_from(sandbox),
        )

    @property
    def left_out(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.volatile, *self.ignored)))


def _without_pii(layout: Layout, sandbox: Sandbox) -> Layout:
    """Totals and dates are shown, so they are not taken from a column that holds PII."""
    pii = sandbox.run.pii_columns
    period = None if (layout.period or "").lower() in pii else layout.period
    return replace(layout.without_totals_of(pii), period=period)


def _starts(sandbox: Sandbox, is_partitioned_by_period: bool) -> Iterator[date]:
    """The days before which the table is not meant to hold what the code gives."""
    since, config = sandbox.policy.production.since, sandbox.model.config
    if since:
        days = min(since, sandbox.today.toordinal()) if isinstance(since, int) else 0
        yield since if isinstance(since, date) else sandbox.today - timedelta(days - 1)
    if is_partitioned_by_period and (kept := config.get("partition_expiration_days")):
        yield sandbox.today - timedelta(int(float(kept)) - 1)
    if sandbox.model.incremental_strategy == "microbatch" and (begin := config.get("begin")):
        yield date.fromisoformat(str(begin)[:10])


def _unsettled_from(sandbox: Sandbox) -> date:
    """Counted back from today, since a damaged table could move its own newest row."""
    model, project = sandbox.model, sandbox.project
    partition = _DAYS_IN.get(model.partitioning.granularity if model.partitioning else "day", 1)
    above = [project.nodes[k] for k in project.ancestors([model.unique_id]) if k in project.nodes]
    names = {name for node in above for name in (node.name, node.unique_id)}
    lags = [lag for name, lag in sandbox.policy.sandbox.landing_lag.items() if name in names]
    if model.incremental_strategy == "microbatch":
        lags.append(int(model.config.get("lookback") or 1) + 1)
    days = max([sandbox.policy.production.unsettled_days, *(lag * partition for lag in lags)])
    return sandbox.today - timedelta(min(int(-(-days // 1)), 36_500) - 1)
