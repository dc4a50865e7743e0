"""Whether the production table is what this code gives, and if not, whose fault that is."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple, Self

from certification_pipeline.compare import Comparison, Difference, Rows, day_of, since_sql
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox import parents
from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence, Waiting
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.production import closed_periods, differences
from certification_pipeline.gates.sandbox.production.bounds import Bounds
from certification_pipeline.gates.sandbox.production.differences import (
    production_behind,
    production_differs,
    volatile_column,
)
from certification_pipeline.gates.sandbox.production.slices import (
    Cause,
    Explanation,
    explain,
    is_from,
    moved_since,
)
from certification_pipeline.gates.sandbox.sides import Side, Sides
from certification_pipeline.overlay import error_text
from certification_pipeline.reasons import Reason
from certification_pipeline.report.digest import Digest
from certification_pipeline.report.reconciliation import Digests, Reconciliation, SliceDigests
from certification_pipeline.sql.queries import filtered
from certification_pipeline.warehouses.base import Answers, Probe, QueryError
from certification_pipeline.words import counted, listed


class Reconciled(NamedTuple):
    evidence: Evidence
    is_equal: bool = False
    is_behind: bool = False
    is_of_earlier_code: bool = False
    is_unexplained: bool = False


class AsBuilt(NamedTuple):
    """What this code gives from the inputs as they were when the table was built."""

    at: datetime
    slices: Mapping[str, Digest]


@dataclass(frozen=True)
class Reconciler:
    sandbox: Sandbox
    bounds: Bounds
    comparison: Comparison
    as_built: AsBuilt | None = None

    @classmethod
    def of(cls, sandbox: Sandbox, candidate: Candidate, sides: Sides, extent: Extent) -> Self:
        assert sides.production
        bounds, policy = Bounds.of(sandbox, candidate, sides, extent), sandbox.policy.production
        is_on = policy.reconcile != "off"
        before, after = (
            _rows(side, sides, bounds, sandbox) for side in (sides.production, sides.candidate)
        )
        comparison = Comparison(
            before,
            after,
            bounds.layout,
            sandbox.dialect,
            ignored=bounds.left_out,
            tolerance=policy.tolerance,
            sample_rows=sandbox.policy.sandbox.sample_rows if is_on else 0,
            digests=is_on,
            optional=not is_on,
        )
        return cls(sandbox, bounds, comparison)

    @property
    def probes(self) -> tuple[Probe, ...]:
        return self.comparison.probes

    def without(self, volatile: Collection[str]) -> Self:
        bounds = replace(self.bounds, volatile=(*self.bounds.volatile, *volatile))
        return replace(
            self, bounds=bounds, comparison=replace(self.comparison, ignored=bounds.left_out)
        )

    def judge(self, answers: Answers, ancestors: dict[str, Digest]) -> Reconciled:
        sandbox, bounds = self.sandbox, self.bounds
        record = Digests(at=sandbox.run.now, code=sandbox.run.code, ancestors=ancestors)
        unread = Evidence(digests=record.model_copy(update={"first_day": date.max}))
        try:
            difference = self.comparison.read(answers)
        except (QueryError, Inconclusive) as trouble:
            return Reconciled(unread if self.comparison.optional else unread + _unanswered(trouble))
        informs = Evidence(comparison=differences.summary(difference))
        if self.comparison.optional:
            return Reconciled(
                unread + informs + Evidence.note("The policy turns reconciliation off.")
            )

        earlier = sandbox.run.earlier if bounds.has_whole_slices else ()
        slices = moved_since(earlier, _both_sides(difference), bounds.first_day)
        record = record.model_copy(
            update={"first_day": bounds.first_day, "slices": slices, "volatile": bounds.volatile}
        )
        closed = closed_periods.days_among(sandbox, difference.slices)
        informs += closed_periods.left_to_the_record(sandbox, closed)
        explained = {
            name: explain(name, [*earlier, record], bounds.unsettled_from)
            for name in difference.slices
            if is_from(name, bounds.first_day) and name not in closed
        }
        explained |= self._as_built(explained, difference)
        explained = self._for_an_incremental_model(explained, difference, [*earlier, record])
        outcome = self._outcome(difference, explained, earlier)
        if outcome.is_unexplained:
            record = record.model_copy(update={"unexplained_since": self._unexplained_since()})
        kept = Evidence(digests=record) if bounds.has_whole_slices else unread
        return outcome._replace(evidence=informs + kept + self._left_out() + outcome.evidence)

    def _as_built(
        self, explained: Mapping[str, Explanation], difference: Difference
    ) -> dict[str, Explanation]:
        if not self.as_built:
            return {}
        at, given = self.as_built
        return {
            name: Explanation(Cause.INPUTS_MOVED, at)
            for name, why in explained.items()
            if why.cause is Cause.UNKNOWN
            and given.get(name, Digest()).matches(difference.before.get(name, Digest()))
        }

    def _for_an_incremental_model(
        self, explained: dict[str, Explanation], difference: Difference, records: list[Digests]
    ) -> dict[str, Explanation]:
        """It keeps history that its code and inputs no longer give."""
        if not self.sandbox.model.is_incremental or not self.bounds.layout.period:
            return explained
        given = sorted(filter(day_of, difference.after))
        kept = {
            name: why
            for name, why in explained.items()
            if not (why.cause is Cause.UNKNOWN and given and day_of(name) and name < given[0])
        }
        newest = max(filter(day_of, difference.before), default="")
        has_caught_up = newest not in kept or kept[newest].cause is Cause.INPUTS_MOVED
        return {
            name: replace(why, cause=Cause.INPUTS_MOVED)
            if why.cause is Cause.EARLIER_CODE and has_caught_up and name < newest
            else why
            for name, why in kept.items()
        }

    def _outcome(
        self,
        difference: Difference,
        explained: Mapping[str, Explanation],
        earlier: Collection[Digests],
    ) -> Reconciled:
        sandbox = self.sandbox

        def slices(*causes: Cause) -> list[str]:
            return [name for name, why in explained.items() if why.cause in causes]

        def differs(names: list[str], cause: str) -> Evidence:
            found = production_differs(sandbox, difference, names, cause)
            sample = differences.sample(sandbox, difference)
            return Evidence(
                findings=(found,), claims={"reconciled": "broken"}, production_sample=sample
            )

        evidence = Evidence(reconciliation=self._figures(difference, explained))
        added, left_over = self._unshared_columns(difference)
        if damaged := slices(Cause.DAMAGED):
            return Reconciled(evidence + differs(damaged, _DAMAGED))
        if dropped := [name for name in added if _production_had(name, earlier)]:
            return Reconciled(
                evidence + differs([], f"It has lost {listed(f'`{n}`' for n in dropped)}.")
            )
        old, unknown = slices(Cause.EARLIER_CODE), slices(Cause.UNKNOWN)
        if old or added or left_over:
            lack = parents.still_has(sandbox.model, left_over) if left_over else _NOT_REBUILT
            lack = parents.lacks(sandbox.model, added) if added else lack
            waits = self._wait(difference, [*old, *unknown], lack)
            return Reconciled(evidence + waits, is_of_earlier_code=True)
        if unknown:
            hours = sandbox.policy.production.wait_hours
            if sandbox.run.now - self._unexplained_since() >= timedelta(hours=hours):
                found = differs(unknown, _STILL_UNKNOWN.format(hours=counted(hours, "hour")))
            else:
                found = self._wait(difference, unknown, _UNKNOWN)
            return Reconciled(evidence + found, is_unexplained=True)
        evidence += self._holds(difference, explained)
        return Reconciled(evidence, is_equal=not explained, is_behind=bool(explained))

    def _unshared_columns(self, difference: Difference) -> tuple[list[str], list[str]]:
        """Those that only the code gives, and those that only production has."""
        ignored = {name.lower() for name in self.sandbox.policy.production.ignore_columns}
        added, left_over = (
            [field.name for field in fields if field.name.lower() not in ignored]
            for fields in (difference.added_columns, difference.removed_columns)
        )
        keeps_history = self.sandbox.model.is_incremental
        return added, [] if keeps_history else left_over

    def _wait(self, difference: Difference, names: list[str], why: str) -> Evidence:
        """Only a run that the difference would block waits for it."""
        sandbox = self.sandbox
        if not sandbox.run.certifies or sandbox.policy.production.reconcile != "error":
            return Evidence.of([production_differs(sandbox, difference, names, why)])
        amount = " ".join(differences.described(difference, names))
        lack = f"{sandbox.model.relation} is not what this code gives. {why} {amount}".rstrip()
        return Evidence(doubts=(Waiting({sandbox.model.unique_id: lack}),))

    def _holds(self, difference: Difference, explained: Mapping[str, Explanation]) -> Evidence:
        sandbox, figures = self.sandbox, self._figures(difference, explained)
        times = {name: why.as_of for name, why in explained.items() if why.as_of}
        evidence = Evidence()
        if times:
            evidence += Evidence.of([production_behind(sandbox, difference, list(times))])
        if filling := [name for name in explained if name not in times]:
            evidence += Evidence.note(
                f"{listed(filling)} may still be filling, so the claim ends before {filling[0]}."
            )
        has_no_dates = (
            self.bounds.layout.period
            and difference.before.keys() != {"undated"}
            and not figures.first_day
        )
        if has_no_dates or self.bounds.layout.essential(self.bounds.volatile):
            return evidence
        dated = figures.model_copy(update={"as_of": min(times.values(), default=sandbox.run.now)})
        return evidence + Evidence(reconciliation=dated, claims={"reconciled": "held"})

    def _figures(
        self, difference: Difference, explained: Mapping[str, Explanation]
    ) -> Reconciliation:
        filling = [name for name, why in explained.items() if why.cause is Cause.UNSETTLED]
        unjudged = difference.slices.keys() - explained.keys()
        days = [
            day
            for name in sorted({*difference.before, *difference.after} - unjudged)
            if (day := day_of(name))
            and is_from(name, self.bounds.first_day)
            and name < min(filling, default="~")
        ]
        return Reconciliation(
            first_day=min(days, default=None),
            last_day=max(days, default=None),
            rows_added=difference.rows.added,
            rows_removed=difference.rows.removed,
            rows_changed=difference.rows.changed,
            left_out=self.bounds.left_out,
        )

    def _left_out(self) -> Evidence:
        bounds = self.bounds
        essential = bounds.layout.essential(bounds.volatile)
        notes = [
            f"Reconciliation leaves out {listed(f'`{name}`' for name in names)}, {why}."
            for names, why in (
                ([n for n in bounds.volatile if n not in essential], "which each build gives anew"),
                (bounds.ignored, "as the policy says"),
            )
            if names
        ]
        return Evidence(
            tuple(volatile_column(self.sandbox, n) for n in essential), notes=tuple(notes)
        )

    def _unexplained_since(self) -> datetime:
        run = self.sandbox.run
        last = run.earlier[-1] if run.earlier else None
        return (last and last.code == run.code and last.unexplained_since) or run.now


_DAMAGED = "Those rows have moved since the last run, and what the code gives has not."
_NOT_REBUILT = "It holds what earlier code gave."
_UNKNOWN = "No earlier run shows whether the table or its inputs moved."
_STILL_UNKNOWN = (
    "It has been so for {hours}. If a source loads without a pause, a build never equals a later"
    " rebuild, and this warehouse cannot show the inputs as they were."
)


def _rows(side: Side, sides: Sides, bounds: Bounds, sandbox: Sandbox) -> Rows:
    source = side.whole if sides.is_whole else side.window
    if bounds.first_day and (period := side.fields.get((bounds.layout.period or "").lower())):
        zone = sandbox.policy.sandbox.time_zone
        source = filtered(source, since_sql(period, bounds.first_day, zone, sandbox.dialect))
    return Rows(source, list(side.fields.values()))


def _both_sides(difference: Difference) -> dict[str, SliceDigests]:
    both = {}
    for name in {*difference.before, *difference.after}:
        built, given = (side.get(name, Digest()) for side in (difference.before, difference.after))
        both[name] = SliceDigests(candidate=given, production=None if built == given else built)
    return both


def _production_had(column: str, earlier: Collection[Digests]) -> bool:
    """At some time since the code last lacked it."""
    had = False
    for both in (both for record in earlier for both in record.slices.values()):
        if both.candidate.rows:
            built = both.production or both.candidate
            had = column.lower() in both.candidate.columns and (
                had or column.lower() in built.columns
            )
    return had


def _unanswered(trouble: QueryError | Inconclusive) -> Evidence:
    if isinstance(trouble, Inconclusive):
        return Evidence(doubts=(trouble,))
    reason = f"The production table could not be reconciled: {error_text(trouble, '')}"
    return Evidence.doubt(Reason.WAREHOUSE_ERROR, reason)
