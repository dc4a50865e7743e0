"""A report for the terminal: a line for each subject, then what is wrong and what to do."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from certification_pipeline.report import Finding, GateResult, Report, Result
from certification_pipeline.report.sandbox import Sample, SandboxEvidence
from certification_pipeline.report.triage import Triage

MOST_FINDINGS = 40
"""Past this many, findings are grouped by rule."""
_EXAMPLES = 3
_INDENT = " " * 9

_COLOURS = {"red": "31", "green": "32", "yellow": "33", "cyan": "36", "bold": "1", "dim": "2"}
_STYLES = {
    **dict.fromkeys(("certified", "passed"), "green"),
    **dict.fromkeys(("failed", "error"), "red"),
    **dict.fromkeys(("inconclusive", "warning"), "yellow"),
    **dict.fromkeys(("unknown", "info"), "cyan"),
    **dict.fromkeys(("skipped", "not_run"), "dim"),
}
_MARKS = {
    "passed": "✓",
    "failed": "✗",
    "inconclusive": "?",
    "skipped": "skipped",
    "not_run": "not run",
}
_DIFF_COLOURS = {"+": "green", "-": "red"}
_SEVERITIES = ("error", "warning", "unknown", "info")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

Line = Sequence[str | tuple[str, str]]
"""Pieces of text, some with a colour."""


def text(report: Report, show_all: bool = False, colour: bool = False) -> str:
    return "".join(_painted(line, colour) + "\n" for line in _lines(report, show_all))


def _lines(report: Report, show_all: bool) -> Iterator[Line]:
    results = report.results
    if not results:
        yield ["No model is affected."]
        return
    has_scripts = any(g.sandbox and g.sandbox.scripts for result in results for g in result.gates)
    show_all = show_all or has_scripts  # a dry run is asked for in order to read them
    grouped = not show_all and sum(len(result.findings) for result in results) > MOST_FINDINGS
    width = max(len(_name(result)) for result in results)
    for result in results:
        if not grouped or len(results) <= MOST_FINDINGS:
            yield _headline(result, width)
    for result in () if grouped else results:
        if details := list(_details(result, show_all or len(results) == 1)):
            yield []
            yield [(_name(result), "bold"), f"  owner: {result.owner}" if result.owner else ""]
            yield from details
    if grouped:
        yield from _by_rule(results)
    yield []
    yield from _closing(results)


def _headline(result: Result, width: int) -> Line:
    verdict = (f"{result.verdict:<12}", _STYLES[result.verdict])
    line: list[str | tuple[str, str]] = [verdict, f" {_name(result):<{width}}"]
    for gate in result.gates:
        line += [f"  {gate.gate} ", (_MARKS[gate.status], _STYLES[gate.status])]
        if gate.tests:
            passed = sum(test.status in ("pass", "warn") for test in gate.tests)
            line.append((f" {passed}/{len(gate.tests)} tests", "dim"))
    return line


def _details(result: Result, in_full: bool) -> Iterator[Line]:
    for gate in sorted(result.gates, key=lambda gate: not gate.blocks):
        samples = {test.name: test.sample for test in gate.tests or ()}
        for finding in sorted(gate.findings, key=lambda f: _SEVERITIES.index(f.severity)):
            if finding.severity != "info" or in_full or result.verdict == "failed":
                yield from _finding(finding)
                if finding.rule == "production_grain" and gate.sandbox:
                    yield from _sample(gate.sandbox.production_sample)
                yield from _sample(samples.get(finding.name))
        if gate.status == "inconclusive":
            yield [("inconclusive", "yellow"), f"  {gate.gate}: {gate.reason_code}"]
            yield from _indented(gate.reason)
        if gate.sandbox:
            yield from _sandbox(gate.sandbox)
        if in_full or gate.blocks:
            for note in gate.notes:
                yield [("note     ", "dim"), note]
    if result.triage:
        yield from _triage(result.triage)


def _finding(finding: Finding) -> Iterator[Line]:
    severity = (f"{finding.severity:<9}", _STYLES[finding.severity])
    yield [severity, (finding.rule, "bold"), f"  {finding.location}"]
    for part in (finding.message, *finding.evidence, finding.urn, finding.remedy):
        yield from _indented(part)
    if waiver := finding.waiver:
        yield from _indented(
            f"Waived by {waiver.approver} through {waiver.expires}: {waiver.reason}"
        )


def _sample(sample: Sample | None) -> Iterator[Line]:
    if sample and sample.rows:
        rows = [sample.columns, *(["NULL" if v is None else v for v in row] for row in sample.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = "  ".join(map(str.ljust, row, widths))
            yield [_INDENT, "  ", (cells, "dim") if row is sample.columns else cells]


def _sandbox(evidence: SandboxEvidence) -> Iterator[Line]:
    if evidence.comparison and (differences := evidence.comparison.differences):
        yield [("change   ", "cyan"), "Against production, ", "; ".join(differences)]
    if evidence.bytes_billed is not None:
        cost = f"{evidence.bytes_billed:,} bytes billed, ${evidence.cost_usd or 0:.4f}"
        yield [("cost     ", "dim"), cost, f" ({_bytes(evidence.bytes_estimated)} estimated)"]
    for job in evidence.jobs:
        yield from _indented(f"{job.purpose}: {job.url or job.id}")
        figures = f"billed: {_bytes(job.bytes_billed)}, estimated: {_bytes(job.bytes_estimated)}"
        yield [_INDENT, "  ", (figures, "dim")]
    for script in evidence.scripts:
        yield [(f"-- Estimate: {_bytes(script.bytes_estimated)}", "dim")]
        yield from ([line] for line in script.sql.splitlines())


def _triage(triage: Triage) -> Iterator[Line]:
    label = ("triage   ", "cyan")
    if not triage.decided_by:
        yield [label, triage.reason or ""]
        return
    by = f"  by {triage.decided_by}, {triage.confidence} confidence"
    yield [label, (triage.category or "", "bold"), by]
    yield from _indented(triage.summary)
    if verification := triage.verification:
        yield from _indented("\n".join([verification.reason, *verification.effect]))
    if triage.escalate_to:
        yield from _indented(f"Ask {triage.escalate_to}.")
    for line in (triage.proposed_patch or "").splitlines():
        yield [_INDENT, (line, _DIFF_COLOURS.get(line[:1], "dim"))]
    if triage.agent:
        yield [_INDENT, (str(triage.agent), "dim")]


def _by_rule(results: Sequence[Result]) -> Iterator[Line]:
    groups = defaultdict(list)
    for result in results:
        for finding in result.findings:
            groups[finding.severity, finding.rule].append((result.subject, finding))
    for key in sorted(
        groups, key=lambda key: (_SEVERITIES.index(key[0]), -len(groups[key]), key[1])
    ):
        (severity, rule), found = key, groups[key]
        counts = (
            f"  {len(found):,} in {len({subject for subject, _ in found}):,} of {len(results):,}"
        )
        yield []
        yield [(f"{severity:<9}", _STYLES[severity]), (rule, "bold"), counts]
        for _, finding in found[:_EXAMPLES]:
            yield from _indented(f"{finding.location}: {finding.message}")
    doubts = defaultdict(list)
    for result in results:
        for gate in result.gates:
            if gate.status == "inconclusive":
                doubts[f"{gate.gate}: {gate.reason_code}"].append(f"{_name(result)}: {gate.reason}")
    for code, reasons in doubts.items():
        yield []
        yield [("inconclusive", "yellow"), f"  {code}  {len(reasons):,} of {len(results):,}"]
        yield from _indented("\n".join(reasons[:_EXAMPLES]))
    yield from ([], ["Add --all, or name one model, for every finding and its remedy."])


def _closing(results: Sequence[Result]) -> Iterator[Line]:
    gates = [gate for result in results for gate in result.gates]
    if off := sorted({rule for gate in gates for rule in gate.rules_off or ()}):
        yield [(f"Rules that are off: {', '.join(off)}", "dim")]
    for rule, why in sorted(_never_run(gates).items()):
        yield [(f"{rule} did not run: {why}", "dim")]
    for note in _common_notes([gate for gate in gates if gate.gate == "catalog"]):
        yield [(note, "dim")]
    for reason in dict.fromkeys(filter(None, (result.mode_reason for result in results))):
        yield [(f"A rehearsal, which moves no label. {reason}", "dim")]
    counts = Counter(result.verdict for result in results)
    line: list[str | tuple[str, str]] = []
    for verdict in ("certified", "passed", "failed", "inconclusive"):
        if counts[verdict]:
            line += [", " if line else "", (f"{counts[verdict]:,} {verdict}", _STYLES[verdict])]
    yield [*line, f" at {results[0].commit[:8]}" if results[0].commit else ""]


def _never_run(gates: Sequence[GateResult]) -> dict[str, str]:
    return {rule: why for gate in gates for rule, why in (gate.rules_not_run or {}).items()}


def _common_notes(gates: Sequence[GateResult]) -> list[str]:
    return (
        [n for n in gates[0].notes if all(n in gate.notes for gate in gates)] if gates[1:] else []
    )


def _indented(part: str | None) -> Iterator[Line]:
    return ([_INDENT, line] for line in (part or "").splitlines())


def _bytes(count: int | None) -> str:
    return "no figure" if count is None else f"{count:,} bytes"


def _name(result: Result) -> str:
    return result.name or result.subject


def _painted(line: Line, colour: bool) -> str:
    pieces = []
    for piece in line:
        words, style = (piece, None) if isinstance(piece, str) else piece
        words = _CONTROL.sub(
            "\N{REPLACEMENT CHARACTER}", words
        )  # users' text must not steer the terminal
        pieces.append(f"\x1b[{_COLOURS[style]}m{words}\x1b[0m" if colour and style else words)
    return "".join(pieces).rstrip()
