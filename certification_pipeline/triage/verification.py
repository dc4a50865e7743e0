"""Keeps a patch only if it is in bounds, leaves the query what it was, and mends the failure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Result
from certification_pipeline.report.diff import ModelDiff
from certification_pipeline.report.sandbox import SandboxEvidence
from certification_pipeline.report.triage import Details, Triage, Verification
from certification_pipeline.triage import patches
from certification_pipeline.triage.case import Case
from certification_pipeline.triage.misspellings import bad_name
from certification_pipeline.triage.patches import Rejected
from certification_pipeline.triage.schema import MAX_SUMMARY
from certification_pipeline.triage.shape import Shape, check_shape
from certification_pipeline.triage.source_guard import changes_only, check_source
from certification_pipeline.words import shortened

_MAY_LOSE_ROWS = ("unique", "expect_compound")
_TOTALS_SHOWN = 4


@dataclass(frozen=True)
class Version:
    """The compiled model or query: the failing one, the certified one or the patched one."""

    sql: str | None
    declarations: object = None
    """Every model's tests, contract, grain and config, to be compared."""


@dataclass(frozen=True)
class Workbench:
    """A scratch copy. Paths are the repository's."""

    files: Mapping[str, str]
    """Those that a patch may change."""
    certified_files: Mapping[str, str]
    max_patch_lines: int
    dialect: str
    failing: Version
    certified: Callable[[], Version | None]
    rehearse: Callable[[Mapping[str, str], Callable[[Version], None]], Sequence[Result]]
    """Takes changed files, and a check to pass before any gate runs. Gives the subject's result,
    then those of the other models that the files change."""
    moves: Callable[[Mapping[str, str]], Sequence[ModelDiff]] = lambda _: ()
    """What changed files do to each model that they reach."""
    is_template: bool = True
    """False for a plain SQL file, which dbt does not render."""


def verified(answer: Triage, case: Case, bench: Workbench) -> Triage:
    """The answer with its patch in canonical form, or with the patch discarded."""
    assert answer.proposed_patch
    try:
        patch, verification = _verify(answer.proposed_patch, case, bench)
    except Rejected as why:
        return discarded(answer, case, str(why))
    except (Inconclusive, InputError) as error:
        return discarded(answer, case, f"it could not be rehearsed. {error}")
    details = Details(agent=answer.agent, verification=verification)
    return answer.model_copy(update={"proposed_patch": patch, "details": details})


def discarded(answer: Triage, case: Case, why: str) -> Triage:
    verdict = shortened(f"There is no verified fix: {why.rstrip('.')}.", MAX_SUMMARY // 2)
    verification = Verification(
        verified=False, reason=f"The patch was discarded: {why.rstrip('.')}."
    )
    summary = shortened(answer.summary or "", MAX_SUMMARY - len(verdict) - 1)
    return answer.model_copy(
        update={
            "summary": f"{summary} {verdict}",
            "proposed_patch": None,
            "escalate_to": case.owner,
            "details": Details(agent=answer.agent, verification=verification),
        }
    )


def _verify(patch: str, case: Case, bench: Workbench) -> tuple[str, Verification]:
    changed = patches.apply(patch, bench.files, bench.max_patch_lines)
    for path, text in changed.items():
        added = "\n".join(set(text.split("\n")) - set(bench.files[path].split("\n")))
        if case.without_row_values(added) != added:
            raise Rejected("it holds a value from the sample rows")
    bad_names = {bad.name.lower() for error in case.errors if (bad := bad_name(error))}
    for path, text in changed.items() if bench.is_template else ():
        if "fixtures" in path.removeprefix(case.prefix).split("/")[:-1] and path not in case.files:
            raise Rejected(f"it changes {path}, the fixture of a unit test")
        check_source(path, bench.files[path], text, bench.certified_files.get(path), bad_names)
    is_undo = all(bench.certified_files.get(path) == text for path, text in changed.items())
    is_name_repair = all(changes_only(bad_names, bench.files[p], t) for p, t in changed.items())
    is_misspelt = bad_names and all(map(bad_name, case.errors_but_tickets))
    if is_misspelt and not (is_name_repair or is_undo):
        raise Rejected("a name is under repair, and it changes more than that name")

    def approve(patched: Version) -> None:
        if patched.declarations != bench.failing.declarations:
            raise Rejected("it changes a test, contract, grain, config or hook")
        if not (is_undo or is_name_repair):
            _check_shapes(patched, case, bench)

    own, *others = bench.rehearse(changed, approve)
    for result in (own, *others):
        _require_sound(result)
    before, after = _sandbox(case.result), _sandbox(own)
    if before and after and not is_undo:
        _require_rows(case, before, after)
    gates = [gate.gate for gate in own.gates if gate.status == "passed"]
    verification = Verification(
        verified=True,
        reason=f"In a scratch copy it passed these gates: {', '.join(gates)}. It is not applied.",
        effect=tuple(_effect(bench.moves(changed), after)),
    )
    return "".join(patches.diff_of(p, bench.files[p], t) for p, t in changed.items()), verification


def _check_shapes(patched: Version, case: Case, bench: Workbench) -> None:
    after, failing = (Shape.of(v.sql, bench.dialect) for v in (patched, bench.failing))
    repaired = {(e.name or "").lower() for e in case.errors if e.rule == "contract_mismatch"}
    try:
        check_shape(after, [failing] if failing and failing.kinds else [], repaired)
    except Rejected:
        # Only now is it worth compiling the certified version, a part of which it may restore.
        version = bench.certified()
        if not (version and (certified := Shape.of(version.sql, bench.dialect))):
            raise
        check_shape(after, [s for s in (failing, certified) if s and s.kinds], repaired)


def _require_sound(result: Result) -> None:
    name = result.name or result.subject
    # A patch is not a commit: it neither needs a ticket nor supplies one.
    blocking = [gate for gate in result.gates if gate.blocks and gate.gate != "traceability"]
    if errors := [error for gate in blocking for error in gate.errors]:
        raise Rejected(f"with it, {name} fails {errors[0].rule}: {errors[0].message}")
    if blocking:
        raise Rejected(f"with it, {name} could not be checked: {blocking[0].reason}")


def _require_rows(case: Case, before: SandboxEvidence, after: SandboxEvidence) -> None:
    """A join's condition can hide rows as well as a filter can. Only duplicates may go."""
    has_duplicates = any(word in t.test for t in case.failed_tests for word in _MAY_LOSE_ROWS)
    has_duplicates |= any(error.rule == "grain" for error in case.errors)
    if (after.rows or 0) >= (before.rows or 0):
        return
    if not has_duplicates:
        raise Rejected(f"it passes by hiding rows: {before.rows:,} became {after.rows:,}")
    if whole := after.comparison:  # `rows` counts only the window
        left, built = whole.candidate_rows or 0, whole.production_rows or 0
        if left < built:
            raise Rejected(f"it leaves {left:,} rows, fewer than production's {built:,}")


def _sandbox(result: Result) -> SandboxEvidence | None:
    gate = result.gate("sandbox")
    return gate.sandbox if gate and gate.sandbox and gate.sandbox.rows is not None else None


def _effect(moves: Sequence[ModelDiff], after: SandboxEvidence | None) -> Iterator[str]:
    for model in moves:
        if model.reason_code == Reason.BASE_DOES_NOT_BUILD:
            continue
        if model.reason:
            yield f"What it moves in {model.name} is not known. {model.reason}"
        else:
            since = f" since {model.since}" if model.since else ""
            yield f"Against the failing code, in {model.name}{since}, {_phrases(model)}."
    if after and after.comparison and after.comparison.production_rows is not None:
        phrases = "; ".join(after.comparison.differences) or "rows and totals are the same"
        yield f"Against production, {phrases}."


def _phrases(model: ModelDiff) -> str:
    if model.outcome == "same" or not (rows := model.rows):
        return "nothing changes"
    phrases = [
        f"rows: {rows.base:,} to {rows.head:,}"
        f" ({rows.added:,} added, {rows.removed:,} removed, {rows.changed:,} changed)"
    ]
    for total in sorted(model.totals, key=lambda total: total.size, reverse=True)[:_TOTALS_SHOWN]:
        month = f" in {total.period}{' (closed)' * total.closed}" if total.period else ""
        phrases.append(f"{total.column}{month}: {total.base:,f} to {total.head:,f}")
    return "; ".join(phrases)
