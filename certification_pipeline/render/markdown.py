"""A report as Markdown, for a pull request, a job summary or the Dagster UI."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from certification_pipeline.render.markdown_text import code, fenced, folded, inline, table
from certification_pipeline.report import GATES, Finding, GateResult, Report, Result, Severity
from certification_pipeline.report.sandbox import DataTestResult, Sample, SandboxEvidence

_MANY_FINDINGS = 20
_MANY_RESULTS = 15
_SEVERITIES = get_args(Severity)
_WORST_FIRST = ("failed", "inconclusive", "certified", "passed")
_ICONS = {"certified": "✅", "passed": "✅", "failed": "❌", "inconclusive": "❔"}
_CUT_SHORT = "**This report is cut to fit.** {count} left out. {where}"


def page(report: Report) -> str:
    return joined([*overview(report), *details(report)]) + "\n"


def overview(report: Report) -> Iterator[str]:
    """The verdicts, in blocks that can each be shown without the others."""
    results = _worst_first(report.results)
    counts = Counter(result.verdict for result in results)
    if not results:
        yield "## ✅ Certification: nothing is affected"
        return
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    yield f"## {_ICONS[results[0].verdict]} Certification: {tally}"
    gates = [name for name in GATES if any(result.gate(name) for result in results)]
    rows = [
        [f"{_ICONS[result.verdict]} {code(_name(result))}"]
        + [_status(result.gate(name)) for name in gates]
        for result in results
    ]
    verdicts = table(["", *gates], rows)
    yield verdicts if len(rows) <= _MANY_RESULTS else folded(f"All {len(rows):,}", verdicts)
    if sum(len(result.findings) for result in results) > _MANY_FINDINGS:
        yield _by_rule(results)


def details(report: Report) -> Iterator[str]:
    """What each gate found, the worst first, so that a cut takes what matters least."""
    for result in _worst_first(report.results):
        blocks = [
            block
            for each in sorted(result.gates, key=lambda each: not each.blocks)
            for block in _gate(each, in_full=False)
        ]
        if blocks:
            owner = f" · owner {code(result.owner)}" if result.owner else ""
            yield f"### {_ICONS[result.verdict]} {code(_name(result))}{owner}\n\n{blocks[0]}"
            yield from blocks[1:]
        if result.triage:
            yield _triage(result)
    if remarks := list(dict.fromkeys(_remarks(report.results))):
        yield "---\n\n" + _bullets(remarks)


def gate(result: GateResult) -> str:
    """All that one gate has to say: findings, tests, sample rows, commits and notes."""
    return joined(_gate(result, in_full=True)) or "Nothing was found."


def joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(blocks)


def fitted(blocks: Sequence[str], limit: int, where: str) -> str:
    """At most `limit` bytes, of whole blocks. `where` says where the rest can be read."""
    sizes = [len(block.encode(errors="backslashreplace")) + 2 for block in blocks]
    if sum(sizes) <= limit:
        return joined(blocks)
    room = limit - len(_CUT_SHORT) - len(where.encode()) - 30
    kept = []
    for block, size in zip(blocks, sizes, strict=True):
        if size > limit // 2:  # one huge block must not crowd out all that follows it
            continue
        if (room := room - size) < 0:
            break
        kept.append(block)
    count = len(blocks) - len(kept)
    parts = "1 part is" if count == 1 else f"{count:,} parts are"
    return joined([*kept, _CUT_SHORT.format(count=parts, where=where)])


def _gate(result: GateResult, in_full: bool) -> Iterator[str]:
    if result.reason and (in_full or result.status == "inconclusive"):
        status = f"**{result.gate}: {result.status.replace('_', ' ')}**"
        yield f"{status} {code(result.reason_code or '')}\n\n{inline(result.reason)}"
    yield from map(_finding, sorted(result.findings, key=lambda f: _SEVERITIES.index(f.severity)))
    tests = sorted(result.tests or (), key=lambda test: test.status == "pass")
    if shown := [test for test in tests if in_full or test.status != "pass"]:
        yield _tests(shown)
        yield from (_failing_rows(test) for test in shown if test.sample or test.query)
    if result.sandbox:
        yield from _sandbox(result.sandbox, in_full)
    if in_full and result.commits:
        rows = (
            [code(c.commit[:7]), inline(c.subject), inline(c.author), code(", ".join(c.tickets))]
            for c in result.commits
        )
        yield table(["commit", "subject", "author", "tickets"], rows)
    if in_full and (notes := [*result.notes, *_rule_remarks(result)]):
        yield _bullets(notes)


def _finding(finding: Finding) -> str:
    head = f"**{finding.severity}** {code(finding.rule)}"
    if finding.location:
        head += f" at {code(finding.location)}"
    lines = [inline(line) for line in finding.evidence]
    if finding.suggestion and finding.suggestion not in finding.message:
        lines.insert(0, f"Did you mean {code(finding.suggestion)}?")
    if finding.urn:
        lines.append(code(finding.urn))
    if waiver := finding.waiver:
        lines.append(
            inline(f"Waived by {waiver.approver} through {waiver.expires}: {waiver.reason}")
        )
    elif finding.remedy:
        lines.append(f"**Fix:** {inline(finding.remedy)}")
    return "\n".join([f"{head}  \n{inline(finding.message)}", *(f"- {line}" for line in lines)])


def _tests(tests: Sequence[DataTestResult]) -> str:
    rows = (
        [
            code(test.name or test.test),
            test.status if test.status == "pass" else f"**{test.status}**",
            "" if test.failures is None else f"{test.failures:,}",
            "the window" if test.scope == "window" else "all",
            inline(test.message or ""),
        ]
        for test in tests
    )
    return table(["test", "status", "failures", "rows tested", ""], rows)


def _failing_rows(test: DataTestResult) -> str:
    blocks = [f"Rows that fail {code(test.name or test.test)}:", *_sample(test.sample)]
    return joined([*blocks, fenced(test.query, "sql")] if test.query else blocks)


def _sample(sample: Sample | None) -> Iterator[str]:
    if sample and sample.rows:
        rows = (["*null*" if value is None else code(value) for value in r] for r in sample.rows)
        yield table([inline(column) for column in sample.columns], rows)
        if sample.masked:
            yield f"Masked: {', '.join(map(code, sample.masked))}."


def _sandbox(evidence: SandboxEvidence, in_full: bool) -> Iterator[str]:
    if rows := list(_sample(evidence.production_sample)):
        yield joined(["Duplicate or null keys in the production table:", *rows])
    facts = []
    if evidence.comparison and (differences := evidence.comparison.differences):
        facts.append(f"Against production, {'; '.join(differences)}")
    if in_full and evidence.window:
        facts.append(f"Window: {evidence.window.description}")
    if evidence.bytes_billed is not None:
        facts.append(f"Billed {evidence.bytes_billed:,} bytes, ${evidence.cost_usd or 0:.4f}.")
    if facts:
        yield _bullets(facts)
    if evidence.jobs:
        jobs = (
            [
                f"[{code(job.id)}]({job.url})" if job.url else code(job.id),
                inline(job.purpose),
                _bytes(job.bytes_estimated),
                _bytes(job.bytes_billed),
            ]
            for job in evidence.jobs
        )
        yield folded("Jobs", table(["Job", "For", "Estimated", "Billed"], jobs))
    for script in evidence.scripts:
        yield folded(
            f"Script. Estimate: {_bytes(script.bytes_estimated)}", fenced(script.sql, "sql")
        )


def _bytes(count: int | None) -> str:
    return "no figure" if count is None else f"{count:,} bytes"


def _triage(result: Result) -> str:
    assert result.triage
    answer = result.triage
    if not answer.decided_by:
        return f"**No triage.** {inline(answer.reason or '')}"
    said = f"**Triage** by {answer.decided_by}: {code(answer.category or '')}"
    then = (
        fenced(answer.proposed_patch, "diff")
        if answer.proposed_patch
        else f"Escalate to {code(answer.escalate_to or '')}."
    )
    return joined(
        [f"{said}, {answer.confidence} confidence  \n{inline(answer.summary or '')}", then]
    )


def _by_rule(results: Sequence[Result]) -> str:
    subjects = defaultdict(list)
    for result in results:
        for finding in result.findings:
            subjects[finding.severity, finding.rule].append(result.subject)
    order = sorted(subjects, key=lambda key: (_SEVERITIES.index(key[0]), -len(subjects[key])))
    rows = (
        [code(key[1]), key[0], f"{len(subjects[key]):,}", f"{len(set(subjects[key])):,}"]
        for key in order
    )
    return table(["rule", "severity", "findings", "models or files"], rows)


def _remarks(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        for each in result.gates:
            if each.status == "skipped":
                yield f"The {each.gate} gate was skipped. {each.reason}"
            yield from _rule_remarks(each)
    for result in results:
        if result.mode_reason:
            yield f"A rehearsal, which moves no label. {result.mode_reason}"


def _rule_remarks(result: GateResult) -> Iterator[str]:
    if result.rules_off:
        yield f"Rules that are off: {', '.join(f'`{rule}`' for rule in result.rules_off)}."
    for rule, why in (result.rules_not_run or {}).items():
        yield f"`{rule}` did not run. {why}"


def _status(result: GateResult | None) -> str:
    if result is None:
        return ""
    words = result.status.replace("_", " ")
    return f"**{words}**" if result.status in ("failed", "inconclusive") else words


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {inline(sentence)}" for sentence in sentences)


def _worst_first(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=lambda result: _WORST_FIRST.index(result.verdict))


def _name(result: Result) -> str:
    return result.name or result.subject
