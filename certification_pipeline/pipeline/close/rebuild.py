"""Rebuilds one model's period from its sources, and ties production's rows to that."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from certification_pipeline.compare import (
    Comparison,
    Difference,
    Layout,
    Rows,
    Volatility,
    day_of,
    volatile_columns,
)
from certification_pipeline.compare.kinds import DATES
from certification_pipeline.gates.sandbox.production.closed_figures import (
    layout_for,
    production_rows,
    spanning,
    within,
)
from certification_pipeline.gates.sandbox.production.differences import described
from certification_pipeline.gates.sandbox.production.slices import explain
from certification_pipeline.overlay import Overlay, can_build
from certification_pipeline.pipeline.builds import Build, Builder, built_and_read
from certification_pipeline.pipeline.close.sources import SourceCount
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.report.digest import Digest
from certification_pipeline.report.periods import Figures, KeptHistory, Method, Period, Source
from certification_pipeline.report.reconciliation import Digests, SliceDigests
from certification_pipeline.sql.queries import filtered
from certification_pipeline.warehouses.base import (
    Answers,
    Field,
    Plan,
    Probe,
    QueryError,
    Session,
    Warehouse,
)
from certification_pipeline.words import listed


class CannotClose(Exception):
    """Why the model's period cannot close."""


@dataclass(frozen=True)
class Rebuilt:
    """A period in which production equals the rebuild."""

    method: Method
    digest: Digest
    """Of production's rows."""
    fields: Sequence[Field]
    overlay: Overlay
    sources: tuple[Source, ...]
    kept_history: KeptHistory | None


@dataclass(frozen=True)
class Rebuild:
    model: Model
    period: Period
    project: Project
    policy: Policy
    """Narrowed to the model."""
    warehouse: Warehouse
    session: Session
    earlier: Sequence[Digests]
    """What the table's certifications recorded, oldest first."""
    now: datetime

    def run(self, layout: Layout, with_history: set[str]) -> Rebuilt:
        """The models `with_history` closed on rows that they kept, and are read from production."""
        ancestors = self.project.ancestors([self.model.unique_id]) - with_history
        buildable = set(filter(self._can_build, ancestors))
        keys, read = built_and_read(self.project, self.model, buildable)
        method, dialect = self._method(layout, keys), self.warehouse.dialect
        seeds = {key for key in keys if self.project.nodes[key].kind == "seed"}
        counts = [
            SourceCount.of(node, self._production(node.unique_id), method, dialect)
            for node in self.project.tables_read(sorted(read | seeds))
            if node.kind != "function"
        ]
        build = self._build(keys, "close_")
        difference, answers = self._compare(build, method, [p for c in counts for p in c.probes])
        digest = within(self.period, difference.before, difference.layout)
        if not (digest.rows or difference.rows_after):
            raise CannotClose(f"It has no rows in {self.period.name}.")
        kept = self._kept_history(difference, method, keys) if difference.slices else None
        sources = tuple(count.read(answers, self.period) for count in counts)
        return Rebuilt(method, digest, build.rows.fields, build.overlay, sources, kept)

    def _can_build(self, key: str) -> bool:
        """A seed that is too large to be a query is read from production."""
        node = self.project.nodes.get(key)
        return bool(
            node and can_build(node) and (node.kind != "seed" or key in self.project.compiled)
        )

    def _method(self, layout: Layout, overlaid: Collection[str]) -> Method:
        """The key, the period column and the measures are never left out."""
        assert layout.period
        dialect = self.warehouse.dialect
        volatile = volatile_columns(self.project, self.model, dialect, self.now, overlaid)
        names = {*volatile, *map(str.lower, self.policy.production.ignore_columns)}
        names.update(*(last.volatile for last in self.earlier[-1:]))
        names &= self._production(self.model.unique_id).by_name.keys()
        essential = layout.essential(names)
        if unsteady := [n for n in essential if volatile.get(n) is Volatility.EVERY_BUILD]:
            raise CannotClose(f"Each build gives other values in {listed(unsteady)}.")
        return Method(
            period_column=layout.period,
            time_zone=layout.time_zone,
            key=layout.key,
            additive=layout.additive,
            semi_additive=layout.semi_additive,
            left_out=tuple(sorted(names.difference(essential))),
        )

    def _production(self, key: str) -> Rows:
        return production_rows(self.project.nodes[key], self.warehouse, self.session)

    def _build(self, keys: Collection[str], prefix: str) -> Build:
        overlay = Overlay(self.project, self.warehouse)
        return Builder(overlay, self.session, keys, prefix).build(self.model)

    def _compare(
        self, build: Build, method: Method, also: Sequence[Probe] = ()
    ) -> tuple[Difference, Answers]:
        built, dialect = self._production(self.model.unique_id), self.warehouse.dialect
        unlike = sorted(built.by_name.keys() ^ build.rows.by_name.keys())
        if unlike or not build.rows.has(method.period_column, DATES, dialect):
            columns = listed(unlike or [method.period_column])
            raise CannotClose(f"The table and the code do not have the same columns: {columns}.")
        ours, theirs = (spanning(r, method, [self.period], dialect) for r in (built, build.rows))
        if self.warehouse.bills:
            build = build.where(theirs)
        comparison = Comparison(
            Rows(filtered(built.source, ours), built.fields),
            Rows(filtered(build.rows.source, theirs), build.rows.fields),
            layout_for(method),
            dialect,
            ignored=method.left_out,
            tolerance=self.policy.production.tolerance,
            digests=True,
        )
        try:
            probes = tuple(dict.fromkeys((*comparison.probes, *also)))
            answers = self.session.run(Plan(tuple(build.tables), probes))
        except QueryError as error:
            raise build.overlay.blame(error) from error
        return comparison.read(answers), answers

    def _kept_history(
        self, difference: Difference, method: Method, keys: Collection[str]
    ) -> KeptHistory:
        """Raises `CannotClose` unless every day that differs is history that the model kept."""
        times = {name: self._matched_at(name, difference) for name in difference.slices}
        if unmatched := [name for name, time in times.items() if not time]:
            raise self._differs(difference, unmatched, keys)
        # A certification reads production's parents, so its match counts only if they are sound.
        if len(keys) > 1:
            on_parents, _ = self._compare(self._build([self.model.unique_id], "own_"), method)
            ours, theirs = on_parents.after, difference.after
            if not all(ours.get(n, Digest()).matches(theirs.get(n, Digest())) for n in times):
                raise self._differs(difference, list(times), keys)
        return KeptHistory(
            days=tuple(filter(None, map(day_of, times))),
            matched_at=min(filter(None, times.values())),
            rebuilt=Figures.of(within(self.period, difference.after, difference.layout)),
        )

    def _matched_at(self, name: str, difference: Difference) -> datetime | None:
        """A day that lacks rows is not history that was kept: facts have arrived late."""
        built, given = (side.get(name, Digest()) for side in (difference.before, difference.after))
        if not self.model.is_incremental or built.rows < given.rows:
            return None
        both = SliceDigests(candidate=given, production=built)
        now = Digests(at=self.now, code="", slices={name: both})
        return explain(name, [*self.earlier, now], date.max).as_of

    def _differs(
        self, difference: Difference, days: list[str], keys: Collection[str]
    ) -> CannotClose:
        above = [self.project.models.get(key) for key in sorted(keys)]
        incremental = [m.label for m in above if m and m.is_incremental and m != self.model]
        words = [
            "Production is not what a rebuild from the sources gives:",
            *described(difference, days),
            f"Rebuild it with `dbt run --full-refresh --select +{self.model.label}`.",
        ]
        if incremental:
            words.append(f"If it rests on history that {listed(incremental)} kept, close that too.")
        return CannotClose(" ".join(words))
