"""What a change does to the figures."""

from decimal import Decimal
from typing import Literal, Self

from pydantic import Field

from certification_pipeline.report.base import ABSENT, Record
from certification_pipeline.report.periods import Amount
from certification_pipeline.report.sandbox import Sample

Outcome = Literal["same", "differs", "added", "removed", "failed", "inconclusive"]


class RowChanges(Record):
    base: int
    head: int
    added: int
    removed: int
    changed: int


class ColumnChange(Record):
    name: str
    change: Literal["values", "added", "removed", "retyped"]
    rows: int | None = ABSENT
    """In how many rows its value changed."""
    base_type: str | None = ABSENT
    head_type: str | None = ABSENT


class PeriodTotal(Record):
    period: str | None
    """A month. Null for rows that have no day."""
    column: str
    base: Amount
    head: Amount
    closed: bool = False

    @property
    def size(self) -> Decimal:
        """Of the move, whichever way. A total that is not a number comes before all others."""
        is_finite = self.base.is_finite() and self.head.is_finite()
        return abs(self.head - self.base) if is_finite else Decimal("Infinity")


class ModelDiff(Record):
    subject: str
    name: str
    outcome: Outcome
    reason: str | None = ABSENT
    reason_code: str | None = ABSENT
    key: tuple[str, ...] | None = None
    """Null where rows were compared as multisets."""
    rows: RowChanges | None = None
    columns: tuple[ColumnChange, ...] = ()
    totals: tuple[PeriodTotal, ...] = ()
    """Those that moved."""
    all_totals: tuple[PeriodTotal, ...] = Field(default=(), exclude=True)
    closed_periods: tuple[str, ...] = ()
    """Those in which rows differ."""
    volatile: tuple[str, ...] = ()
    exposures: tuple[str, ...] = ()
    since: str | None = ABSENT
    """The first day that was compared, if the whole table did not fit the cap."""
    sample: Sample | None = ABSENT
    notes: tuple[str, ...] = ()


class Weakening(Record):
    subject: str
    path: str
    message: str


class Diff(Record):
    schema_version: Literal[1] = 1
    base: str
    head: str | None = None
    """Null if the working tree has changes that are not committed."""
    models: tuple[ModelDiff, ...] = ()
    weakened: tuple[Weakening, ...] = ()
    bytes_billed: int | None = ABSENT
    notes: tuple[str, ...] = ()

    def having(self, *outcomes: Outcome) -> list[ModelDiff]:
        return [model for model in self.models if model.outcome in outcomes]

    def exit_code(self, expect_same: bool) -> int:
        """A refactor is not proved by a window."""
        if self.having("failed") or (expect_same and self.having("differs", "added", "removed")):
            return 1
        is_partial = expect_same and any(model.since for model in self.models)
        return 3 if is_partial or self.having("inconclusive") else 0

    def without_figures(self) -> Self:
        """With no amount, count or value from production."""
        hidden = {"rows": None, "totals": (), "all_totals": (), "sample": None}
        models = tuple(
            model.model_copy(
                update=hidden
                | {"columns": tuple(c.model_copy(update={"rows": None}) for c in model.columns)}
            )
            for model in self.models
        )
        return self.model_copy(update={"models": models, "bytes_billed": None})
