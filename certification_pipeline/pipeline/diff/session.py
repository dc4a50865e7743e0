"""Builds and compares every subject in one session, under one cap."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from certification_pipeline.compare import (
    Difference,
    Volatility,
    layout_of,
    may_vary,
    volatile_columns,
)
from certification_pipeline.errors import Inconclusive
from certification_pipeline.overlay import DoesNotBuild, Overlay, error_text
from certification_pipeline.pipeline.diff.builds import Build, Side
from certification_pipeline.pipeline.diff.change import Change, Subject
from certification_pipeline.pipeline.diff.pairs import Pair
from certification_pipeline.policy import Policy
from certification_pipeline.policy.sandbox import today_in
from certification_pipeline.project.nodes import Model, Relation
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
    pair: Pair
    difference: Difference
    doubt: Inconclusive | None = None
    """Why the difference may not be the change's."""


class DiffSession:
    def __init__(
        self,
        change: Change,
        overlaid: Collection[str],
        policy: Policy,
        warehouse: Warehouse,
        session: Session,
        now: datetime,
    ) -> None:
        self._change = change
        self._policy = policy
        self._dialect = warehouse.dialect
        self._session = session
        self._now = now
        self._differing = change.differing()
        shared: dict[str, Table] = {}
        projects = {"base_": change.base, "head_": change.head, "again_": change.base}
        self._base, self._head, self._again = (
            Side(Overlay(project, warehouse), prefix, session, overlaid, self._differing, shared)
            for prefix, project in projects.items()
        )

    def results(self) -> list[Compared | Trouble]:
        """In the order of the subjects."""
        pairs = [self._pair(subject) for subject in self._change.subjects]
        found = dict(self._compared([pair for pair in pairs if isinstance(pair, Pair)]))
        return [found[_key(pair)] if isinstance(pair, Pair) else pair for pair in pairs]

    def _pair(self, subject: Subject) -> Pair | Trouble:
        try:
            head = self._head.build(subject.head) if subject.head else None
        except (DoesNotBuild, Inconclusive) as trouble:
            return trouble
        try:
            base = self._base.build(subject.base) if subject.base else None
        except (DoesNotBuild, Inconclusive) as trouble:
            return _at_the_base(trouble)
        builds = [build for build in (head, base) if build]
        settings = self._policy.narrowed(subject.model.is_meant_by).sandbox
        layout = layout_of(subject.model, builds[0].rows.fields, self._dialect, settings.time_zone)
        volatile = set.intersection(*map(self._volatile, builds)) if base and head else set()
        pair = Pair(base, head, layout, self._dialect, settings.sample_rows, volatile)
        return self._with_second_build(pair) if base and head and self._may_vary(base) else pair

    def _volatile(self, build: Build) -> set[str]:
        """Today's date is the same for both sides, so what follows from it is compared."""
        project = build.overlay.project
        found = volatile_columns(project, build.model, self._dialect, self._now, self._differing)
        return {name for name, how in found.items() if how is Volatility.EVERY_BUILD}

    def _may_vary(self, build: Build) -> bool:
        project, key = build.overlay.project, build.model.unique_id
        return any(
            may_vary(project.compiled[each], self._dialect)
            for each in {key, *project.ancestors([key])} & project.models.keys()
            if each in project.compiled
            and (each in self._differing or project.models[each].materialized == "view")
        )

    def _with_second_build(self, pair: Pair) -> Pair:
        assert pair.base
        return replace(pair, again=self._again.build(pair.base.model))

    def _compared(self, pairs: Sequence[Pair]) -> Iterator[tuple[str, Compared | Trouble]]:
        """If the whole does not fit the cap: the windows, and then as many of them as fit."""
        if not pairs:
            return
        try:
            found, unsettled = self._run(pairs)
        except QueryError as error:
            found = {_key(pair): why for pair in pairs if (why := _blame(pair, error))}
            found = found or dict.fromkeys(map(_key, pairs), _comparison_failed(error))
            unsettled = [pair for pair in pairs if _key(pair) not in found]
        except Inconclusive as why:
            narrower = [pair if pair.since else self._windowed(pair) for pair in pairs]
            if why.code == Reason.OVER_CAP and narrower != list(pairs):
                found, unsettled = {}, narrower
            elif why.code == Reason.OVER_CAP and pairs[1:]:
                found, unsettled = {k: v for pair in pairs for k, v in self._compared([pair])}, []
            else:
                found, unsettled = dict.fromkeys(map(_key, pairs), why), []
        yield from found.items()
        yield from self._compared(unsettled)

    def _run(self, pairs: Sequence[Pair]) -> tuple[dict[str, Compared | Trouble], list[Pair]]:
        """What was found, and the pairs that must be compared again in another way."""
        tables = {table.name: table for pair in pairs for table in pair.tables}
        probes = tuple(probe for pair in pairs for probe in pair.probes)
        before = self._last_changes(pairs)
        answers = self._session.run(Plan(tuple(tables.values()), probes))
        moved = {r for r, _ in self._last_changes(pairs).items() - before.items()}
        found, unsettled = {}, []
        for pair in pairs:
            result = self._read(pair, answers, moved.isdisjoint(_inputs(pair)))
            if isinstance(result, Pair):
                unsettled.append(result)
            else:
                found[_key(pair)] = result
        return found, unsettled

    def _read(self, pair: Pair, answers: Answers, inputs_held: bool) -> Compared | Trouble | Pair:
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
            again = self._with_second_build(pair)
            return again.windowed(pair.since) if pair.since else again
        essential = pair.layout.essential(unstable or ())
        if unstable is None or essential or (unstable and not inputs_held):
            return Compared(pair, difference, _not_repeatable(essential, inputs_held))
        if unstable:
            return replace(pair, volatile={*pair.volatile, *map(str.lower, unstable)})
        return Compared(pair, difference)

    def _windowed(self, pair: Pair) -> Pair:
        model = _model(pair)
        settings = self._policy.narrowed(model.is_meant_by).sandbox
        days = _DAYS.get(model.partitioning.granularity if model.partitioning else "", 1)
        today = today_in(settings.time_zone, self._now)
        back = min(days * settings.partitions_to_test - 1, (today - date.min).days - 1)
        return pair.windowed(today - timedelta(back))

    def _last_changes(self, pairs: Sequence[Pair]) -> Mapping[Relation, datetime | None]:
        inputs = {relation for pair in pairs for relation in _inputs(pair)}
        return {relation: self._session.built_at(relation) for relation in inputs}


def _model(pair: Pair) -> Model:
    return (pair.head or pair.builds[0]).model


def _key(pair: Pair) -> str:
    return _model(pair).unique_id


def _inputs(pair: Pair) -> set[Relation]:
    """All that is above it, since a view shows a load at once."""
    return {
        node.relation
        for build in pair.builds
        for project in [build.overlay.project]
        for node in project.tables_read(list(project.ancestors([build.model.unique_id])))
        if node.kind != "function"
    }


def _blame(pair: Pair, error: QueryError) -> Trouble | None:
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
    remedy = "Take the clock, chance and open orders out of them."
    if not inputs_held:
        remedy = "Its inputs were being loaded, so run again when they are not."
    return Inconclusive(Reason.NOT_REPEATABLE, f"Two builds of the same code give {what}. {remedy}")
