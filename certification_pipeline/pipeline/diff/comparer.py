"""Builds and compares every pair of models in one session."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

from certification_pipeline.compare import (
    Difference,
    Volatility,
    layout_of,
    may_vary,
    volatile_columns,
)
from certification_pipeline.errors import Inconclusive
from certification_pipeline.overlay import DoesNotBuild, Overlay, error_text
from certification_pipeline.pipeline.builds import Build, Builder
from certification_pipeline.pipeline.diff.change import CodeChange, ModelPair
from certification_pipeline.pipeline.diff.pairs import BuildPair
from certification_pipeline.policy import Policy
from certification_pipeline.policy.sandbox import today_in
from certification_pipeline.project.nodes import Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import (
    Answers,
    Plan,
    QueryError,
    Session,
    Table,
    Warehouse,
)

Trouble = DoesNotBuild | Inconclusive
"""A `DoesNotBuild` is always the head's."""

_DAYS = {"month": 31, "year": 366}


@dataclass(frozen=True)
class Compared:
    builds: BuildPair
    difference: Difference
    doubt: Inconclusive | None = None
    """Why the difference may not be the change's."""


_Step = Compared | Trouble | BuildPair
"""A result, or the builds that must be compared next to get one."""


class Comparer:
    def __init__(
        self,
        change: CodeChange,
        overlaid: set[str],
        policy: Policy,
        warehouse: Warehouse,
        session: Session,
    ) -> None:
        self._change = change
        self._policy = policy
        self._dialect = warehouse.dialect
        self._session = session
        self._now = datetime.now(UTC)
        common = overlaid - change.differing
        tables: dict[str, Table] = {}
        projects = {"base_": change.base, "head_": change.head, "again_": change.base}
        self._base, self._head, self._again = (
            Builder(Overlay(project, warehouse), session, overlaid, prefix, common, tables)
            for prefix, project in projects.items()
        )

    def results(self) -> list[Compared | Trouble]:
        """In the order of the pairs."""
        return self._settled([self._built(pair) for pair in self._change.pairs])

    def _built(self, pair: ModelPair) -> BuildPair | Trouble:
        try:
            head = self._head.build(pair.head) if pair.head else None
        except (DoesNotBuild, Inconclusive) as trouble:
            return trouble
        try:
            base = self._base.build(pair.base) if pair.base else None
        except (DoesNotBuild, Inconclusive) as trouble:
            return _at_the_base(trouble)
        fields = next(build for build in (head, base) if build).rows.fields
        settings = self._policy.narrowed(pair.model.is_meant_by).sandbox
        layout = layout_of(pair.model, fields, self._dialect, settings.time_zone)
        volatile = self._volatile(base) & self._volatile(head) if base and head else set()
        again = self._again.build(base.model) if base and head and self._may_vary(base) else None
        return BuildPair(base, head, layout, self._dialect, settings.sample_rows, volatile, again)

    def _volatile(self, build: Build) -> set[str]:
        """Today's date is the same for both sides, so what follows from it is compared."""
        project, rebuilt = build.overlay.project, self._change.differing
        found = volatile_columns(project, build.model, self._dialect, self._now, rebuilt)
        return {name for name, how in found.items() if how is Volatility.EVERY_BUILD}

    def _may_vary(self, build: Build) -> bool:
        project, key = build.overlay.project, build.model.unique_id
        return any(
            may_vary(project.compiled[each], self._dialect)
            for each in {key, *project.ancestors([key])} & project.models.keys()
            if each in project.compiled
            and (each in self._change.differing or project.models[each].materialized == "view")
        )

    def _settled(self, so_far: Sequence[_Step]) -> list[Compared | Trouble]:
        while pending := [each for each in so_far if isinstance(each, BuildPair)]:
            advanced = iter(self._advanced(pending))
            so_far = [next(advanced) if isinstance(each, BuildPair) else each for each in so_far]
        return [each for each in so_far if not isinstance(each, BuildPair)]

    def _advanced(self, pairs: list[BuildPair]) -> Sequence[_Step]:
        """If the whole does not fit the cap: the windows, and then as many of them as fit."""
        try:
            return self._run(pairs)
        except QueryError as error:
            blamed = [_blame(pair, error) or pair for pair in pairs]
            return blamed if blamed != pairs else [_comparison_failed(error)] * len(pairs)
        except Inconclusive as why:
            if why.code == Reason.OVER_CAP:
                if (windows := [p if p.since else self._windowed(p) for p in pairs]) != pairs:
                    return windows
                if len(pairs) > 1:
                    return [result for pair in pairs for result in self._settled([pair])]
            return [why] * len(pairs)

    def _run(self, pairs: Sequence[BuildPair]) -> list[_Step]:
        tables = {table.name: table for pair in pairs for table in pair.tables}
        probes = tuple(probe for pair in pairs for probe in pair.probes)
        inputs = {relation for pair in pairs for relation in pair.inputs}
        before = self._built_at(inputs)
        answers = self._session.run(Plan(tuple(tables.values()), probes))
        loaded = {relation for relation, _ in self._built_at(inputs).items() - before.items()}
        return [self._read(pair, answers, loaded.isdisjoint(pair.inputs)) for pair in pairs]

    def _read(self, pair: BuildPair, answers: Answers, inputs_held: bool) -> _Step:
        try:
            difference = pair.comparison.read(answers)
            unstable = pair.unstable(difference, answers)
        except Inconclusive as why:
            return why
        except QueryError as error:
            return _comparison_failed(error)
        if pair.since and not (difference.before or difference.after):
            reason = f"The whole does not fit the cap, and it has no rows since {pair.since}."
            return Inconclusive(Reason.OVER_CAP, f"{reason} Raise `sandbox.max_bytes_billed`.")
        if pair.base and pair.head and difference.rows.total and not (inputs_held or pair.again):
            # A second build of the base tells a load from the change.
            again = replace(pair, again=self._again.build(pair.base.model))
            return again.windowed(pair.since) if pair.since else again
        essential = pair.layout.essential(unstable or ())
        if unstable is None or essential or (unstable and not inputs_held):
            return Compared(pair, difference, _not_repeatable(essential, inputs_held))
        if unstable:
            return replace(pair, volatile={*pair.volatile, *map(str.lower, unstable)})
        return Compared(pair, difference)

    def _windowed(self, pair: BuildPair) -> BuildPair:
        by = pair.model.partitioning
        settings = self._policy.narrowed(pair.model.is_meant_by).sandbox
        days = _DAYS.get(by.granularity if by else "", 1) * settings.partitions_to_test
        today = today_in(settings.time_zone, self._now)
        return pair.windowed(today - timedelta(min(days, (today - date.min).days) - 1))

    def _built_at(self, relations: Collection[Relation]) -> Mapping[Relation, datetime | None]:
        return {relation: self._session.built_at(relation) for relation in relations}


def _blame(pair: BuildPair, error: QueryError) -> Trouble | None:
    for build in filter(None, (pair.head, pair.base, pair.again)):
        if any(table.name == error.table for table in build.tables):
            trouble = build.overlay.blame(error)
            return trouble if build is pair.head else _at_the_base(trouble)
    return None


def _comparison_failed(error: QueryError) -> Inconclusive:
    return Inconclusive(Reason.WAREHOUSE_ERROR, f"The comparison failed: {error_text(error, '')}")


def _at_the_base(trouble: Trouble) -> Inconclusive:
    if isinstance(trouble, Inconclusive):
        return trouble
    reason = f"At the base, {trouble.node.name} is broken. {trouble}"
    return Inconclusive(Reason.BASE_DOES_NOT_BUILD, reason)


def _not_repeatable(columns: Sequence[str], inputs_held: bool) -> Inconclusive:
    what = f"other values in {', '.join(columns)}" if columns else "other rows"
    remedy = "Make them independent of the time, of chance and of the order of the rows."
    if not inputs_held:
        remedy = "Its inputs were being loaded, so run again when they are not."
    return Inconclusive(Reason.NOT_REPEATABLE, f"Two builds of the same code give {what}. {remedy}")
