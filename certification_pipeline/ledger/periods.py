"""A model's closed periods, as its events leave them."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta

from certification_pipeline.report.base import Record
from certification_pipeline.report.periods import Code, Period, PeriodCheck, Reopening, State


class ClosedPeriod(Record):
    """The model's latest close of a period. `Ledger.closes` has the record."""

    period: Period
    close: str
    """The SHA-256 of the record's text."""
    subject: str
    """The model's unique id in that record. It may have been renamed since."""
    closed_at: datetime
    prepared_by: str
    code: Code
    """The latest that is known to give the figures which the closing code gives."""
    approved_by: str | None = None
    reopening: Reopening | None = None
    fault: PeriodCheck | None = None
    """The last look at production, if it found other rows than were closed."""

    @property
    def state(self) -> State:
        if self.reopening:
            return "reopened"
        if self.fault:
            return "expired" if self.fault.found == "expired" else "changed"
        return "approved" if self.approved_by else "closed"

    def __str__(self) -> str:
        name = self.period.name
        if self.reopening:
            return f"{name} was reopened by {self.reopening.by}: {self.reopening.reason}"
        if self.state == "expired":
            return f"{name} has been removed by the table's declared retention."
        if self.fault:
            columns = ", ".join(self.fault.changed_columns)
            return f"{name} has changed since it was closed{columns and f', in {columns}'}."
        approval = f"approved by {self.approved_by}" if self.approved_by else "is not approved"
        return f"{name} was closed by {self.prepared_by}, and {approval}."

    def after(self, check: PeriodCheck) -> "ClosedPeriod":
        if self.reopening or (check.period, check.close) != (self.period.name, self.close):
            return self
        fault = None if check.found == "same" else check.model_copy(update={"cleared": None})
        return self.model_copy(update={"fault": fault, "code": check.cleared or self.code})


def in_order(periods: Iterable[ClosedPeriod]) -> tuple[ClosedPeriod, ...]:
    """Oldest first, and only the last that is given of each name."""
    latest = {each.period.name: each for each in periods}.values()
    return tuple(sorted(latest, key=lambda each: (each.period.first, each.period.last)))


def closed_through(periods: Sequence[ClosedPeriod]) -> date | None:
    """From the first period on, the last day before one that is open, reopened or changed."""
    if not periods:
        return None
    start = first_gap = periods[0].period.first
    for each in periods:
        if not each.reopening and each.period.first <= first_gap:
            first_gap = max(first_gap, each.period.last + timedelta(1))
    first_gap = min([first_gap, *(p.period.first for p in periods if p.state == "changed")])
    return first_gap - timedelta(1) if first_gap > start else None
