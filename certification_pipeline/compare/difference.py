"""How the rows after differ from the rows before."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from certification_pipeline.compare.digests import by_month, merged
from certification_pipeline.compare.layout import Layout
from certification_pipeline.compare.slices import month_of
from certification_pipeline.report.digest import Digest
from certification_pipeline.warehouses.base import Field


@dataclass
class RowCounts:
    """Rows that differ."""

    added: int = 0
    removed: int = 0
    changed: int = 0
    columns: Counter[str] = field(default_factory=Counter)
    """The changed rows of each column that has any."""

    @property
    def total(self) -> int:
        return self.added + self.removed + self.changed

    def add(self, other: "RowCounts") -> None:
        self.added += other.added
        self.removed += other.removed
        self.changed += other.changed
        self.columns += other.columns


@dataclass(frozen=True)
class Total:
    month: str | None
    """None for rows that have no day."""
    column: str
    before: Decimal
    after: Decimal


@dataclass(frozen=True)
class SampleRow:
    """Not masked. A side is None if the row is not there."""

    before: Mapping[str, str | None] | None
    after: Mapping[str, str | None] | None
    changed: tuple[str, ...] = ()
    count: int = 1
    """How many such rows there are, where they have no key."""


@dataclass(frozen=True)
class Difference:
    layout: Layout
    """What both sides allowed. With no key, rows were compared as multisets, and none changed."""
    rows: RowCounts
    slices: Mapping[str, RowCounts]
    """Those that differ. A row that moved to another day is a changed row of both."""
    before: Mapping[str, Digest]
    after: Mapping[str, Digest]
    """Every slice's rows and totals, and its columns' digests if they were asked for."""
    added_columns: tuple[Field, ...] = ()
    removed_columns: tuple[Field, ...] = ()
    retyped_columns: tuple[tuple[Field, Field], ...] = ()
    sample: tuple[SampleRow, ...] = ()

    @property
    def rows_before(self) -> int:
        return sum(digest.rows for digest in self.before.values())

    @property
    def rows_after(self) -> int:
        return sum(digest.rows for digest in self.after.values())

    @property
    def is_same(self) -> bool:
        reshaped = self.added_columns or self.removed_columns or self.retyped_columns
        return not (self.rows.total or reshaped)

    @property
    def changed_digests(self) -> list[str]:
        """The columns whose digests differ, if digests were asked for."""
        return merged(self.before, self.layout).changed_columns(merged(self.after, self.layout))

    @property
    def totals(self) -> list[Total]:
        """Of every month and measure. Nothing adds up to 0."""
        sides = by_month(self.before, self.layout), by_month(self.after, self.layout)
        totals = []
        for month in sorted({*sides[0], *sides[1]}, key=lambda month: month or "~"):
            old, new = (side.get(month, Digest()).totals for side in sides)
            old, new = ({name.lower(): total for name, total in t.items()} for t in (old, new))
            totals += [
                Total(month, name, old.get(key, Decimal(0)), new.get(key, Decimal(0)))
                for name in self.layout.summed
                if (key := name.lower()) in old or key in new
            ]
        return totals

    @property
    def moved_totals(self) -> list[Total]:
        """Only where rows differ, so that a sum of floats does not move by its order alone."""
        period, months = self.layout.period, self.months
        return [
            total
            for total in self.totals
            if total.before.compare_total(total.after)
            and total.before != total.after
            and (rows := months.get(total.month))
            and (rows.added or rows.removed or rows.columns.keys() & {total.column, period})
        ]

    @property
    def months(self) -> dict[str | None, RowCounts]:
        """Those that differ."""
        months: dict[str | None, RowCounts] = {}
        for name, rows in self.slices.items():
            months.setdefault(month_of(name), RowCounts()).add(rows)
        return months
