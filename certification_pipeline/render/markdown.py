"""A report as Markdown, for a pull request, a job summary or the Dagster UI."""

from collections.abc import Iterable, Iterator, Sequence

from certification_pipeline.render import entries
from certification_pipeline.render.entries import Code, Detail, Entry, Link, Table
from certification_pipeline.render.markdown_text import code, fenced, folded, inline, table
from certification_pipeline.report import GATES, GateResult, Report, Result

_MANY_FINDINGS = 20
_MANY_RESULTS = 15
_ICONS = {"failed": "❌", "inconclusive": "❔", "on hold": "⏸️", "certified": "✅", "passed": "✅"}
"""The worst first."""
_CUT_SHORT = "**This report is cut to fit.** {count} left out. {where}"


def page(report: Report) -> str:
    return joined([*overview(report), *details(report)]) + "\n"


def overview(report: Report) -> Iterator[str]:
    """The verdicts, in blocks that can each be shown without the others."""
    results = _worst_first(report.results)
    if not results:
        yield "## ✅ Certification: nothing is affected"
        return
    counts = entries.tally(results)
    outcomes = [outcome for outcome in _ICONS if outcome in counts]
    tally = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in outcomes)
    yield f"## {_ICONS[outcomes[0]]} Certification: {tally}"
    gates = [name for name in GATES if any(result.gate(name) for result in results)]
    rows = [[_titled(result), *(_status(result.gate(g)) for g in gates)] for result in results]
    verdicts = table(["", *gates], rows)
    yield verdicts if len(rows) <= _MANY_RESULTS else folded(f"All {len(rows):,}", verdicts)
    if sum(len(result.findings) for result in results) > _MANY_FINDINGS:
        yield table(["rule", "severity", "findings", "models or files"], _by_rule(results))


def details(report: Report) -> Iterator[str]:
    """What each gate found, the worst first, so that a cut takes what matters least."""
    for result in _worst_first(report.results):
        if blocks := list(_blocks(entries.of_result(result, Detail.FINDINGS))):
            owner = f" · owner {code(result.owner)}" if result.owner else ""
            yield joined([f"### {_titled(result)}{owner}", blocks[0]])
            yield from blocks[1:]
    if remarks := entries.remarks(report.results):
        yield "---\n\n" + "\n".join(f"- {inline(remark)}" for remark in remarks)


def gate(result: GateResult) -> str:
    """All that one gate has to say: findings, tests, sample rows, commits and notes."""
    return joined(_blocks(entries.of_gate(result, Detail.EVIDENCE))) or "Nothing was found."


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


def _blocks(said: Iterable[Entry]) -> Iterator[str]:
    for entry in said:
        lines, blocks = [], []
        for part in entry.parts:
            match part:
                case str():
                    lines.append(inline(part))
                case Link(words, url):
                    lines.append(f"[{inline(words)}]({url})")
                case Code("name", text):
                    lines.append(code(text))
                case Code("script", text):
                    blocks.append(folded("The script", fenced(text, "sql")))
                case Code(kind, text):
                    blocks.append(fenced(text, "diff" if kind == "patch" else "sql"))
                case Table():
                    blocks.append(_table(part))
        head = " ".join(filter(None, [f"**{entry.label}**", code(entry.title), code(entry.about)]))
        yield "\n- ".join([f"{head}  \n{inline(entry.text)}", *lines])
        yield from blocks


def _table(given: Table) -> str:
    rows = (["*null*" if value is None else code(value) for value in row] for row in given.rows)
    masked = [f"Masked: {', '.join(map(code, given.masked))}."] if given.masked else []
    return joined([table([inline(column) for column in given.columns], rows), *masked])


def _by_rule(results: Sequence[Result]) -> Iterator[list[str]]:
    for group in entries.by_rule(results):
        _, first = group[0]
        subjects = {result.subject for result, _ in group}
        yield [code(first.rule), first.severity, f"{len(group):,}", f"{len(subjects):,}"]


def _titled(result: Result) -> str:
    held = " (on hold)" if result.hold else ""
    return f"{_ICONS[entries.outcome_of(result)]} {code(entries.name_of(result))}{held}"


def _status(result: GateResult | None) -> str:
    if result is None:
        return ""
    words = result.status.replace("_", " ")
    status = f"**{words}**" if result.status in ("failed", "inconclusive") else words
    return ", ".join(filter(None, [status, entries.tests_counted(result)]))


def _worst_first(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=lambda result: list(_ICONS).index(entries.outcome_of(result)))
