"""One model's two builds, their comparison, and what its answer means."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Self

from certification_pipeline.compare import Comparison, Difference, Layout, Rows, since_sql
from certification_pipeline.pipeline.builds import Build
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline.sql.queries import filtered
from certification_pipeline.warehouses.base import Answers, Probe, Table


@dataclass(frozen=True, eq=False)
class BuildPair:
    base: Build | None
    head: Build | None
    layout: Layout
    dialect: str
    sample_rows: int
    volatile: Collection[str]
    """In lower case: the columns to which each build is known to give other values."""
    again: Build | None = None
    """A second build of the base, after the head's, which shows what differs with no change."""
    since: date | None = None

    @property
    def builds(self) -> list[Build]:
        return [build for build in (self.base, self.head, self.again) if build]

    @property
    def model(self) -> Model:
        return (self.head or self.builds[0]).model

    @cached_property
    def inputs(self) -> set[Relation]:
        """All that is above it, since a view shows a load at once."""
        projects = ((build.overlay.project, build.model.unique_id) for build in self.builds)
        return {
            node.relation
            for project, key in projects
            for node in project.tables_read(list(project.ancestors([key])))
            if node.kind != "function"
        }

    @property
    def left_out(self) -> list[str]:
        """The key, the period column and the measures are compared, whatever they hold."""
        names = [
            field.name for field in self._rows[1].fields if field.name.lower() in self.volatile
        ]
        essential = self.layout.essential(names)
        return [name for name in names if name not in essential]

    @cached_property
    def comparison(self) -> Comparison:
        sample_rows = self.sample_rows if self.base and self.head else 0
        return Comparison(*self._rows, self.layout, self.dialect, self.left_out, {}, sample_rows)

    @property
    def tables(self) -> Iterator[Table]:
        return (table for build in self.builds for table in build.tables)

    @property
    def probes(self) -> tuple[Probe, ...]:
        return (*self.comparison.probes, *(self._repeat.probes if self._repeat else ()))

    def windowed(self, since: date) -> Self:
        """From this day on, if both sides have the period column."""
        period = self.layout.within(self._rows, self.dialect, ()).period
        if not period:
            return self
        base, head, again = (
            b and b.where(since_sql(b.rows[period], since, self.layout.time_zone, self.dialect))
            for b in (self.base, self.head, self.again)
        )
        return replace(self, base=base, head=head, again=again, since=since)

    def unstable(self, difference: Difference, answers: Answers) -> list[str] | None:
        """The compared columns that differ with no change. None if whole rows do."""
        names = [name for name in difference.rows.columns if name.lower() in self.volatile]
        if difference.rows.added or difference.rows.removed:
            decisive = difference.layout.key or [field.name for field in self._rows[1].fields]
            names += self.layout.essential(n for n in decisive if n.lower() in self.volatile)
        if not (self._repeat and difference.rows.total):
            return names
        repeated = self._repeat.read(answers)
        varying = list(repeated.rows.columns)
        if repeated.rows.added or repeated.rows.removed:
            varying = [] if repeated.layout.key else repeated.changed_digests
            if not varying or repeated.rows_before != repeated.rows_after:
                return None
        return list(dict.fromkeys([*names, *varying]))

    @cached_property
    def _rows(self) -> tuple[Rows, Rows]:
        """A side that lacks the model has no rows."""
        some = self.builds[0].rows
        none = Rows(filtered(some.source, "FALSE"), some.fields)
        return self.base.rows if self.base else none, self.head.rows if self.head else none

    @cached_property
    def _repeat(self) -> Comparison | None:
        if not (self.base and self.again):
            return None
        # Without a key, only their digests say in which columns two builds differ.
        sides = self.base.rows, self.again.rows
        keyless = not self.layout.key
        return Comparison(*sides, self.layout, self.dialect, self.left_out, digests=keyless)
