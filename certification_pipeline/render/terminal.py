"""A report for the terminal: a line for each subject, then what is wrong and what to do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from certification_pipeline.render import entries, plain
from certification_pipeline.render.entries import Code, Detail, Entry, Link, Part, Table
from certification_pipeline.report import Report, Result

MOST_FINDINGS = 40
"""Past this many, findings are grouped by rule."""
_EXAMPLES = 3
_INDENT = " " * 9

_STYLES = {
    **dict.fromkeys(("certified", "passed", "+"), "green"),
    **dict.fromkeys(("failed", "error", "-"), "red"),
    **dict.fromkeys(("inconclusive", "warning", "on hold"), "yellow"),
    **dict.fromkeys(("unknown", "info", "change", "triage"), "cyan"),
}
_MARKS = {"passed": "✓", "failed": "✗", "inconclusive": "?", "not_run": "not run"}


def text(report: Report, show_all: bool = False, colour: bool = False) -> str:
    return plain.rendered(_page(report.results, show_all), colour)


def _page(results: Sequence[Result], show_all: bool) -> Iterator[RenderableType]:
    if not results:
        yield Text("No model is affected.")
        return
    has_scripts = any(g.sandbox and g.sandbox.scripts for result in results for g in result.gates)
    show_all = show_all or has_scripts  # a dry run is asked for in order to read them
    grouped = not show_all and sum(len(result.findings) for result in results) > MOST_FINDINGS
    if not grouped or len(results) <= MOST_FINDINGS:
        yield plain.grid(map(_headline, results))
    if grouped:
        for entry in (*_by_rule(results), *_by_doubt(results)):
            yield from (Text(), *_entry(entry))
        yield from (Text(), Text("Add --all, or name one model, for every finding and its remedy."))
    else:
        detail = Detail.NOTES if show_all or len(results) == 1 else Detail.PROBLEMS
        for result in results:
            yield from _section(result, detail)
    yield Text()
    yield from (plain.text(remark, "dim") for remark in entries.remarks(results))
    counts = (_styled(f"{n:,} {word}", word) for word, n in entries.tally(results).items())
    commit = results[0].commit
    yield Text.assemble(Text(", ").join(counts), f" at {commit[:8]}" if commit else "")


def _headline(result: Result) -> tuple[Text, Text]:
    outcome = entries.outcome_of(result)
    gates = (
        Text.assemble(
            f"{gate.gate} ",
            _styled(_MARKS.get(gate.status, gate.status), gate.status),
            (f" {entries.tests_counted(gate)}".rstrip(), "dim"),
        )
        for gate in result.gates
    )
    name = plain.text(entries.name_of(result))
    return Text.assemble(_styled(f"{outcome:<13}", outcome), name), Text("  ").join(gates)


def _section(result: Result, detail: Detail) -> Iterator[RenderableType]:
    if said := list(entries.of_result(result, detail)):
        owner = plain.text(f"  owner: {result.owner}" if result.owner else "")
        yield from (Text(), Text.assemble(plain.text(entries.name_of(result), "bold"), owner))
        for entry in said:
            yield from _entry(entry)


def _entry(entry: Entry) -> Iterator[RenderableType]:
    label = _styled(f"{entry.label:<8} ", entry.label)
    if entry.about or entry.title:
        about = plain.text(f"  {entry.about}" if entry.title else f" {entry.about}")
        yield Text.assemble(label, plain.text(entry.title, "bold"), about)
        yield from _lines(entry.text)
    else:
        yield Text.assemble(label, plain.text(entry.text))
    for part in entry.parts:
        yield from _lines(part)


def _lines(part: Part) -> Iterator[RenderableType]:
    match part:
        case str(words) | Code("name", words):
            yield from (plain.text(_INDENT + line) for line in words.splitlines())
        case Link(words, url):
            yield plain.text(f"{_INDENT}{words}: {url}")
        case Code("script", sql):
            yield from map(plain.text, sql.splitlines())
        case Code("patch", diff):
            yield from (_styled(_INDENT + line, line[:1]) for line in diff.splitlines())
        case Code("query"):
            pass  # it holds the model's whole SQL, which would bury the finding
        case Table(columns, rows):
            header: list[str | Text] = [_INDENT, *(plain.text(column, "dim") for column in columns)]
            cells = ([_INDENT, *("NULL" if v is None else v for v in row)] for row in rows)
            yield plain.grid([header, *cells])


def _by_rule(results: Sequence[Result]) -> Iterator[Entry]:
    for group in entries.by_rule(results):
        _, first = group[0]
        subjects = {result.subject for result, _ in group}
        examples = [f"{finding.location}: {finding.message}" for _, finding in group[:_EXAMPLES]]
        counts = f"{len(group):,} in {len(subjects):,} of {len(results):,}"
        yield Entry(first.severity, examples[0], examples[1:], first.rule, counts)


def _by_doubt(results: Sequence[Result]) -> Iterator[Entry]:
    doubts = defaultdict(list)
    for result in results:
        for gate in result.gates:
            if gate.status == "inconclusive":
                reason = f"{entries.name_of(result)}: {gate.reason}"
                doubts[f"{gate.gate}: {gate.reason_code}"].append(reason)
    for code, reasons in doubts.items():
        about = f"{code}  {len(reasons):,} of {len(results):,}"
        yield Entry("inconclusive", reasons[0], reasons[1:_EXAMPLES], about=about)


def _styled(words: str, meaning: str) -> Text:
    return plain.text(words, _STYLES.get(meaning, "dim"))
