"""What a report says, and in which order. `terminal` and `markdown` only decide how it looks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal, get_args

from certification_pipeline.report import Finding, GateResult, Result, Severity, TracedCommit
from certification_pipeline.report.sandbox import DataTestResult, Job, Rows, Sample, SandboxEvidence
from certification_pipeline.report.triage import Triage

OUTCOMES = ("certified", "passed", "on hold", "failed", "inconclusive")
_SEVERITIES = get_args(Severity)


class Detail(IntEnum):
    """How much is said of a model that passed. Each level adds to the one before."""

    PROBLEMS = auto()
    FINDINGS = auto()
    NOTES = auto()
    EVIDENCE = auto()


@dataclass(frozen=True)
class Code:
    """Shown exactly as it is, where the rest of an entry is prose."""

    kind: Literal["name", "query", "script", "patch"]
    text: str


@dataclass(frozen=True)
class Link:
    words: str
    url: str


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str | None]]
    masked: Sequence[str] = ()


Part = str | Code | Link | Table


@dataclass(frozen=True)
class Entry:
    """One thing that is said of a model, such as `error  owner  models/a.yml:3`, and its text."""

    label: str
    text: str
    parts: Sequence[Part] = ()
    title: str = ""
    about: str = ""


def name_of(result: Result) -> str:
    return result.name or result.subject


def outcome_of(result: Result) -> str:
    """Its verdict, except that a model on hold is never called certified."""
    return "on hold" if result.hold and result.verdict == "certified" else result.verdict


def tally(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(map(outcome_of, results))
    return {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}


def tests_counted(gate: GateResult) -> str:
    """Such as `9/10 tests, 2/2 unit tests, 1 not run`."""
    ran = [test for test in gate.tests or () if test.status != "not_run"]
    counts = []
    for kind, noun in (("data", "tests"), ("unit", "unit tests")):
        if passes := [test.status in ("pass", "warn") for test in ran if test.kind == kind]:
            counts.append(f"{sum(passes)}/{len(passes)} {noun}")
    if not_run := len(gate.tests or ()) - len(ran):
        counts.append(f"{not_run} not run")
    return ", ".join(counts)


def by_rule(results: Iterable[Result]) -> list[list[tuple[Result, Finding]]]:
    """The findings, in a group for each severity and rule. The worst and largest come first."""
    groups = defaultdict(list)
    for result in results:
        for finding in result.findings:
            groups[_SEVERITIES.index(finding.severity), finding.rule].append((result, finding))
    return [groups[key] for key in sorted(groups, key=lambda k: (k[0], -len(groups[k]), k[1]))]


def of_result(result: Result, detail: Detail) -> Iterator[Entry]:
    if result.verdict == "failed":  # who is downstream now matters
        detail = max(detail, Detail.FINDINGS)
    for gate in sorted(result.gates, key=lambda gate: not gate.blocks):
        yield from of_gate(gate, detail)
    if result.triage:
        yield _triage(result.triage)


def of_gate(gate: GateResult, detail: Detail) -> Iterator[Entry]:
    for finding in sorted(gate.findings, key=lambda f: _SEVERITIES.index(f.severity)):
        if finding.severity != "info" or detail >= Detail.FINDINGS:
            parts = [*_finding(finding), *_rows_behind(finding, gate)]
            yield Entry(finding.severity, finding.message, parts, finding.rule, finding.location)
    if gate.reason and (gate.status == "inconclusive" or detail >= Detail.EVIDENCE):
        status = gate.status.replace("_", " ")
        yield Entry(status, gate.reason, about=f"{gate.gate}: {gate.reason_code}")
    tests = gate.tests or ()
    if tests and detail >= Detail.EVIDENCE:
        yield Entry("tests", tests_counted(gate), [_every_test(tests)])
    elif not_run := [test for test in tests if test.status == "not_run"]:
        first, *others = (f"{test.name or test.test}: {test.message}" for test in not_run)
        yield Entry("not run", first, others)
    if gate.sandbox:
        yield from _sandbox(gate.sandbox, detail)
    if gate.commits and detail >= Detail.EVIDENCE:
        yield Entry("commits", f"{len(gate.commits):,} traced", [_commits(gate.commits)])
    if gate.blocks or detail >= Detail.NOTES:
        yield from (Entry("note", note) for note in gate.notes)
    if detail >= Detail.EVIDENCE:
        yield from (Entry("note", remark) for remark in _rules_left_out([gate]))


def remarks(results: Sequence[Result]) -> list[str]:
    """What is said once, at the end."""
    gates = [gate for result in results for gate in result.gates]
    notes = [gate.notes for gate in gates if gate.gate == "catalog"]
    said = [
        *(f"The {g.gate} gate was skipped. {g.reason}" for g in gates if g.status == "skipped"),
        *_rules_left_out(gates),
        *(note for note in (notes[0] if notes[1:] else ()) if all(note in n for n in notes)),
        *(f"A rehearsal, which moves no label. {r.mode_reason}" for r in results if r.mode_reason),
        *filter(None, map(hold_of, results)),
    ]
    return list(dict.fromkeys(said))


def hold_of(result: Result) -> str | None:
    if not (hold := result.hold):
        return None
    return f"{name_of(result)} has no label while {hold.by} has it on hold: {hold.reason}"


def _rules_left_out(gates: Sequence[GateResult]) -> Iterator[str]:
    if off := sorted({rule for gate in gates for rule in gate.rules_off or ()}):
        yield f"Rules that are off: {', '.join(off)}"
    not_run = {rule: why for gate in gates for rule, why in (gate.rules_not_run or {}).items()}
    yield from (f"{rule} did not run: {why}" for rule, why in sorted(not_run.items()))


def _finding(finding: Finding) -> Iterator[Part]:
    said = (finding.message, finding.remedy or "")
    if finding.suggestion and not any(finding.suggestion in words for words in said):
        yield f"Did you mean `{finding.suggestion}`?"
    yield from finding.evidence
    if finding.urn:
        yield Code("name", finding.urn)
    if finding.remedy:
        yield finding.remedy
    if waiver := finding.waiver:
        yield f"Waived by {waiver.approver} through {waiver.expires}: {waiver.reason}"


def _rows_behind(finding: Finding, gate: GateResult) -> Iterator[Part]:
    if finding.rule == "production_grain" and gate.sandbox:
        yield from _sample(gate.sandbox.production_sample)
    for test in gate.tests or ():
        if finding.rule == f"{test.kind}_test" and finding.name in (test.name, test.test):
            yield from _sample(test.sample)
            yield from _expected_and_actual({"expected": test.expected, "actual": test.actual})
            if test.query:
                yield Code("query", test.query)


def _sample(sample: Sample | None) -> Iterator[Table]:
    if sample and sample.rows:
        yield Table(sample.columns, sample.rows, sample.masked)


def _expected_and_actual(sides: dict[str, Rows | None]) -> Iterator[Table]:
    given = {side: rows for side, rows in sides.items() if rows and rows.rows}
    columns = list(dict.fromkeys(column for rows in given.values() for column in rows.columns))
    lined_up = [
        [side, *(dict(zip(rows.columns, row, strict=True)).get(name, "") for name in columns)]
        for side, rows in given.items()
        for row in rows.rows
    ]
    if lined_up:
        yield Table(["", *columns], lined_up)


def _every_test(tests: Iterable[DataTestResult]) -> Table:
    scopes = {"window": "the window", "model": "all"}
    rows = [
        [
            test.name or test.test,
            test.status.replace("_", " "),
            "" if test.failures is None else f"{test.failures:,}",
            "its fixtures" if test.kind == "unit" else scopes[test.scope],
            test.message or "",
        ]
        for test in sorted(tests, key=lambda test: test.status == "pass")
    ]
    return Table(["test", "status", "failures", "rows tested", ""], rows)


def _commits(commits: Iterable[TracedCommit]) -> Table:
    rows = [[c.commit[:7], c.subject, c.author, ", ".join(c.tickets)] for c in commits]
    return Table(["commit", "subject", "author", "tickets"], rows)


def _sandbox(evidence: SandboxEvidence, detail: Detail) -> Iterator[Entry]:
    if evidence.comparison and (differences := evidence.comparison.differences):
        yield Entry("change", f"Against production, {'; '.join(differences)}")
    if evidence.window and detail >= Detail.EVIDENCE:
        yield Entry("window", evidence.window.description)
    if evidence.bytes_billed is not None:
        billed = f"{evidence.bytes_billed:,} bytes billed, ${evidence.cost_usd or 0:.4f}"
        estimated = f"(estimated: {_bytes(evidence.bytes_estimated)})"
        yield Entry("cost", f"{billed} {estimated}", [*map(_job, evidence.jobs)])
    for script in evidence.scripts:
        sql = f"-- Estimate: {_bytes(script.bytes_estimated)}\n{script.sql}"
        yield Entry("script", "A run would send this.", [Code("script", sql)])


def _job(job: Job) -> Part:
    figures = f"billed: {_bytes(job.bytes_billed)}, estimated: {_bytes(job.bytes_estimated)}"
    words = f"{job.purpose} ({figures})"
    return Link(words, job.url) if job.url else f"{words}: {job.id}"


def _bytes(count: int | None) -> str:
    return "no figure" if count is None else f"{count:,} bytes"


def _triage(triage: Triage) -> Entry:
    if not triage.decided_by:
        return Entry("triage", triage.reason or "")
    by = f"by {triage.decided_by}, {triage.confidence} confidence"
    return Entry("triage", triage.summary or "", [*_answer(triage)], triage.category or "", by)


def _answer(triage: Triage) -> Iterator[Part]:
    if verification := triage.verification:
        yield from (verification.reason, *verification.effect)
    if triage.escalate_to:
        yield f"Ask {triage.escalate_to}."
    if triage.agent:
        yield str(triage.agent)
    if triage.proposed_patch:
        yield Code("patch", triage.proposed_patch)
