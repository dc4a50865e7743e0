"""One model's mutants: which are tried, and what each build means."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Context, Decimal

from certification_pipeline.compare import Difference, Volatility, merged, volatile_columns
from certification_pipeline.compare.kinds import DATES, NUMBERS, kind_of
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.candidate import Candidate, Refused, describe
from certification_pipeline.gates.sandbox.context import Fields, Sandbox
from certification_pipeline.overlay import DoesNotBuild
from certification_pipeline.pipeline.budget import Allowance
from certification_pipeline.pipeline.mutate.builds import MutantBuild, MutantBuilder
from certification_pipeline.pipeline.mutate.mutants import Mutant, in_turn, mutants_of, skeleton
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.reasons import STOPPED_BY_THE_CAP, Reason
from certification_pipeline.report.mutation import ModelMutation, MutantResult, Outcome
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.warehouses.base import PREFIX, QueryError, by_name
from certification_pipeline.words import listed

Marked = Mapping[str, str | None]
"""By unique id, what dbt made of each part's file with marks in it."""

MOST_ROWS_TO_CROSS = 20_000
"""On larger tables, a join that pairs every row with every other would use up the time limit."""

_NO_ROOM = (*STOPPED_BY_THE_CAP, Reason.TIMEOUT)
_THE_MUTANTS_FAULT = (
    *(Reason.MEMORY_LIMIT, Reason.RESOURCES_EXCEEDED, Reason.PARTITION_FILTER_REQUIRED),
    *(Reason.UNPARSED_SQL, Reason.UNPARSED_TEST, Reason.UNRUNNABLE_HOOK),
)
_EXACT = Context(prec=120, traps=[])
_IDENTIFIER = re.compile(r"(.*_)?(id|key)")


@dataclass(frozen=True)
class Choice:
    most: int
    lines: Mapping[str, Collection[int]] | None = None
    """If given, the only lines that are mutated, by the model's unique id."""

    def covers(self, mutant: Mutant) -> bool:
        lines = mutant.lines if self.lines is None else self.lines.get(mutant.model.unique_id, ())
        return any(line in lines for line in mutant.lines)


def parts_of(model: Model, project: Project) -> list[Model]:
    """An ephemeral model has no table, so it is mutated in those that read it."""
    return [model, *project.inlined_parents(model.parents)]


def unscored(model: Model, why: Inconclusive) -> ModelMutation:
    return ModelMutation(
        subject=model.unique_id, name=model.label, reason=why.reason, reason_code=why.code
    )


def score(sandbox: Sandbox, choice: Choice, marked: Marked, allowed: Allowance) -> ModelMutation:
    model, mask = sandbox.model, sandbox.project.mask
    try:
        found = _score(_with_inlined_tests(sandbox), choice, marked, allowed)
    except (Refused, DoesNotBuild) as error:
        said = error.findings[0].message if isinstance(error, Refused) else error
        found = unscored(model, Inconclusive(Reason.FAILS_UNCHANGED, mask(str(said))))
    except UnparsedSql as error:
        reason = f"Its SQL could not be read: {error}."
        found = unscored(model, Inconclusive(Reason.UNPARSED_SQL, mask(reason)))
    except Inconclusive as why:
        found = unscored(
            model, allowed.cause_of(why.code) or Inconclusive(why.code, mask(why.reason))
        )
    receipt = sandbox.session.receipt()
    cost = {"bytes_billed": receipt.bytes_billed or None, "notes": (*found.notes, *receipt.notes)}
    return found.model_copy(update=cost)


def _score(sandbox: Sandbox, choice: Choice, marked: Marked, allowed: Allowance) -> ModelMutation:
    model, project = sandbox.model, sandbox.project
    parts, candidate = parts_of(model, project), describe(sandbox)
    nearby = {key for part in parts for key in (part.unique_id, *part.parents)}
    columns = {key: _columns(sandbox, candidate, project.nodes[key]) for key in sorted(nearby)}
    types = _swappable(columns, sandbox.dialect)
    possible = [
        mutant
        for part in parts
        for mutant in mutants_of(part, project, sandbox.dialect, types, marked[part.unique_id])
        if choice.covers(mutant)
    ]
    if not possible:
        return ModelMutation(subject=model.unique_id, name=model.label)

    builder = MutantBuilder.of(sandbox, candidate, [part.unique_id for part in parts])
    control, volatile = _control(builder)
    is_small = builder.most_rows <= MOST_ROWS_TO_CROSS and not builder.not_copied
    chosen = in_turn(m for m in possible if is_small or not m.mistake.crosses)[: choice.most]
    passing = {test.test for test in control.tests if test.status == "pass"}
    results: list[MutantResult] = []
    notes = list(_notes(builder, control, volatile))
    try:
        for number, mutant in enumerate(chosen, start=1):
            results.append(_tried(builder, mutant, number, volatile, passing))
    except Inconclusive as why:
        if why.code not in _NO_ROOM or not results:
            raise
        notes.append(f"The next mutant did not fit. {allowed.cause_of(why.code) or why}")
    missed = {result.path for result in results if result.outcome == "missed"}
    names = {key: [field.name for field in fields.values()] for key, fields in columns.items()}
    names[model.unique_id] = [n for n in names[model.unique_id] if n.lower() not in volatile]
    return ModelMutation(
        subject=model.unique_id,
        name=model.label,
        mutants=tuple(sorted(results, key=lambda result: (result.path, result.line))),
        not_chosen=len(possible) - len(chosen),
        did_not_fit=len(chosen) - len(results),
        skeletons={p.path: skeleton(p, project, names) for p in parts if p.path in missed},
        notes=tuple(notes),
    )


def _control(builder: MutantBuilder) -> tuple[MutantBuild, set[str]]:
    """A second build with no edit shows which tests pass, and which columns differ anyway."""
    sandbox, layout = builder.sandbox, builder.layout
    traced = volatile_columns(sandbox.project, sandbox.model, sandbox.dialect, sandbox.run.now)
    volatile = {name for name, how in traced.items() if how is Volatility.EVERY_BUILD}
    control = builder.build(sandbox.project, 0, volatile)
    if failing := _names(control, "fail", "error"):
        _require_results(control, ())
        reason = f"With no mistake planted, it fails {listed(failing)}."
        raise Inconclusive(Reason.FAILS_UNCHANGED, reason)
    if not control.difference.rows_before:
        raise Inconclusive(Reason.NO_ROWS, "It gives no rows, so no mistake can move a figure.")
    rows = control.difference.rows
    volatile |= {name.lower() for name in rows.columns}
    if (essential := layout.essential(sorted(volatile))) or rows.added or rows.removed:
        what = f"other values in {listed(essential)}" if essential else "other rows"
        reason = f"Each build gives {what}, so a mistake cannot be told from chance."
        raise Inconclusive(Reason.NOT_REPEATABLE, reason)
    return control, volatile


def _tried(
    builder: MutantBuilder, mutant: Mutant, number: int, ignored: set[str], passing: set[str]
) -> MutantResult:
    sandbox = builder.sandbox
    invalid = MutantResult(
        path=mutant.model.path,
        line=mutant.lines[0],
        original=mutant.original,
        mutated=mutant.mutated,
        operator=mutant.operator,
        outcome="invalid",
    )
    try:
        built = builder.build(mutant.planted_in(sandbox.project), number, ignored)
        failing = [t.test for t in built.tests if t.status == "fail" and t.test in passing]
        if not failing:
            _require_results(built, passing)
    except (DoesNotBuild, Inconclusive) as why:
        if isinstance(why, Inconclusive) and why.code not in _THE_MUTANTS_FAULT:
            raise
        return invalid.model_copy(update={"reason": sandbox.project.mask(str(why))})
    if not failing and (broken := _names(built, "error")):
        return invalid.model_copy(update={"reason": f"{listed(broken)} cannot run on it."})
    difference, rows = built.difference, built.difference.rows
    has_effect = rows.total or difference.removed_columns
    outcome: Outcome = "caught" if failing else "missed" if has_effect else "no_effect"
    found = {
        "outcome": outcome,
        "caught_by": tuple(failing),
        "rows_changed": rows.total if difference.layout.key else max(rows.added, rows.removed),
        "totals": _moves(difference, sandbox.run.pii_columns),
        "wanted_test": mutant.wanted_test if outcome == "missed" else None,
    }
    return invalid.model_copy(update=found)


def _names(built: MutantBuild, *statuses: str) -> list[str]:
    return [test.name or test.test for test in built.tests if test.status in statuses]


def _require_results(built: MutantBuild, passing: Collection[str]) -> None:
    for test in built.tests:
        if code := Reason.of(test.reason_code):
            raise Inconclusive(code, f"The test {test.name} has no result. {test.message}")
        if test.status == "not_run" and test.test in passing:
            raise Inconclusive(Reason.OVER_CAP, f"The cap left no room for the test {test.name}.")


def _moves(difference: Difference, pii: Collection[str]) -> dict[str, Decimal]:
    sides = difference.before, difference.after
    before, after = (merged(side, difference.layout).totals for side in sides)
    moved = {total.column for total in difference.moved_totals}
    moves = {
        name: _EXACT.subtract(after.get(name, 0), before.get(name, 0))
        for name in difference.layout.summed
        if name in moved and name.lower() not in pii
    }
    return {name: move for name, move in moves.items() if move}


def _notes(
    builder: MutantBuilder, control: MutantBuild, volatile: Collection[str]
) -> Iterator[str]:
    if names := [node.name for node in builder.not_copied]:
        yield f"Each mutant read {listed(names)} from production, since no copy could be made."
    if volatile:
        yield f"Not compared, because each build gives other values: {listed(sorted(volatile))}."
    if names := _names(control, "not_run"):
        yield f"The sandbox did not run {listed(names)}."


def _with_inlined_tests(sandbox: Sandbox) -> Sandbox:
    """dbt runs an ephemeral model's data tests before it builds those that read it."""
    model, project = sandbox.model, sandbox.project
    above = project.ancestors([model.unique_id])
    theirs = (test for each in project.inlined_parents(model.parents) for test in each.own_tests)
    tests = (*model.tests, *(test for test in theirs if above.issuperset(test.parents)))
    return replace(sandbox, model=replace(model, tests=tests))


def _columns(sandbox: Sandbox, candidate: Candidate, node: Node) -> Fields:
    if isinstance(node, Model) and node.is_ephemeral:
        query = candidate.overlay.query(node, sandbox.project.compiled[node.unique_id])
        table = replace(candidate.table, name=f"{PREFIX}inlined", sql=str(query), contract=())
        after = candidate.overlay.before(sandbox.model.unique_id)
        with suppress(QueryError, Inconclusive):  # it may need its reader's partition filter
            return by_name(sandbox.session.describe(table, after))
    elif node.kind != "function":
        return candidate.columns.get(node.unique_id) or sandbox.production(node) or {}
    return {}


def _swappable(columns: Mapping[str, Fields], dialect: str) -> dict[str, str]:
    """Amounts and dates. Nobody takes one id for another without noticing."""
    return {
        name: field.type
        for fields in columns.values()
        for name, field in fields.items()
        if kind_of(field.type, dialect) in NUMBERS | DATES and not _IDENTIFIER.fullmatch(name)
    }
