"""Builds the candidate, puts every question to it and to production in one plan, and judges."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.candidate import Candidate, refusal
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.production.awaited import Awaited
from certification_pipeline.gates.sandbox.production.freshness import FreshnessCheck
from certification_pipeline.gates.sandbox.production.reconciliation import Reconciler
from certification_pipeline.gates.sandbox.production.second_look import look_again
from certification_pipeline.gates.sandbox.production.table import Production, production_empty
from certification_pipeline.gates.sandbox.rows import CandidateRows
from certification_pipeline.gates.sandbox.sides import Sides
from certification_pipeline.gates.sandbox.testing.data_tests import DataTests
from certification_pipeline.gates.sandbox.testing.unit_tests import UnitTests
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Answers, Plan, Probe, QueryError

_TOO_MUCH = (Reason.OVER_CAP, Reason.PARTITION_FILTER_REQUIRED, Reason.MEMORY_LIMIT)


def run_probes(sandbox: Sandbox, candidate: Candidate, extent: Extent) -> Iterator[Evidence]:
    """On the whole model, or on its window if the whole does not fit."""
    try:
        yield from _run(sandbox, candidate, extent, whole=True)
    except _DoesNotFit as too_much:
        if not _can_be_windowed(candidate, extent):
            raise too_much.refusal from None
        yield Evidence.note(f"Only the window was built. {too_much.refusal.reason}")
        yield from _run(sandbox, candidate, extent, whole=False)


class _DoesNotFit(Exception):
    def __init__(self, refusal: Inconclusive) -> None:
        self.refusal = refusal


def _can_be_windowed(candidate: Candidate, extent: Extent) -> bool:
    """A post-hook, or another overlaid table that reads the model, needs all of its rows."""
    is_last = list(candidate.overlay.tables)[-1] == candidate.model.unique_id
    return bool(extent.window) and is_last and not candidate.table.edits


def _run(
    sandbox: Sandbox, candidate: Candidate, extent: Extent, *, whole: bool
) -> Iterator[Evidence]:
    sides = Sides.of(sandbox, candidate, extent, whole=whole)
    rows = CandidateRows.of(sandbox, sides, extent)
    tests = DataTests.of(sandbox, candidate, sides)
    unit_tests = UnitTests.of(sandbox, candidate)
    awaited = Awaited.of(sandbox)
    probes = [*rows.probes, *tests.probes, *unit_tests.probes, *awaited.probes]
    if built := sides.production:
        production = Production.of(sandbox, built, extent, tests)
        freshness = FreshnessCheck.of(sandbox, built, extent)
        reconciler = Reconciler.of(sandbox, candidate, sides, extent)
        probes += [*production.probes, *freshness.probes, *reconciler.probes]

    answers = _ask(sandbox, candidate, sides, probes)

    tested = tests.judge(answers)
    results = {result.test: result for result in tested.tests}
    failing = [a.test.columns for a in tests.asked if results[a.test.unique_id].status == "fail"]
    counted = rows.judge(answers, failing)
    yield counted
    yield unit_tests.judge(answers)
    if not counted.rows:
        yield _without_passes(tested)
        return
    yield tested
    yield awaited.judge(answers)
    if not built:
        return
    if production.is_empty(answers):
        yield Evidence(findings=(production_empty(sandbox),), claims={"production_grain": "broken"})
        return
    reconciled = reconciler.judge(answers, awaited.digests(answers))
    if reconciled.is_unexplained and sandbox.run.certifies:
        reconciler, again = look_again(reconciler, sides.tables, answers)
        reconciled = reconciler.judge(again, awaited.digests(answers))
    of_the_table = (
        production.judge_grain(answers, bool(rows.bad_key_count(answers)))
        + production.judge_tests(answers, results, is_behind=reconciled.is_behind)
        + freshness.judge(answers, is_up_to_date=reconciled.is_equal)
    )
    # What earlier code left in the table is waited for, not blamed.
    yield replace(of_the_table, findings=()) if reconciled.is_of_earlier_code else of_the_table
    is_sound = not any(finding.severity == "error" for finding in (counted + tested).findings)
    yield reconciled.evidence if is_sound else _without_warnings(reconciled.evidence)


def _ask(sandbox: Sandbox, candidate: Candidate, sides: Sides, probes: Iterable[Probe]) -> Answers:
    plan = Plan(sides.tables, tuple(dict.fromkeys(probes)))
    try:
        if not sandbox.run.dry_run:
            return sandbox.session.run(plan)
        sandbox.session.preview(plan)
    except QueryError as error:
        raise refusal(candidate.overlay, error, sandbox.model) from None
    except Inconclusive as refused:
        if refused.code in _TOO_MUCH and sides.is_whole:
            raise _DoesNotFit(refused) from None
        raise
    reason = "Nothing was run. A dry run counts the window back from today."
    raise Inconclusive(Reason.DRY_RUN, reason)


def _without_warnings(reconciled: Evidence) -> Evidence:
    """That production is not what faulty code gives is no news."""
    errors = tuple(finding for finding in reconciled.findings if finding.severity == "error")
    return replace(reconciled, findings=errors)


def _without_passes(tested: Evidence) -> Evidence:
    """On no rows a pass says nothing, and the window may be why a test fails."""
    kept = tuple(t for t in tested.tests if t.status != "pass" and t.scope == "model")
    names = {test.name for test in kept}
    return Evidence(tests=kept, findings=tuple(f for f in tested.findings if f.name in names))
