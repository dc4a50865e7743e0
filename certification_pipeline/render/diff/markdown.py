"""A diff as Markdown, in blocks that a comment can be cut between."""

from collections.abc import Iterable, Iterator

from certification_pipeline.render.diff import wording
from certification_pipeline.render.markdown_text import folded, inline, table
from certification_pipeline.report.diff import Diff


def page(diff: Diff) -> str:
    return "\n\n".join([*overview(diff), *details(diff), inline(wording.compared(diff))]) + "\n"


def overview(diff: Diff) -> Iterator[str]:
    first, *others = wording.answer(diff)
    yield f"**{inline(first)}**"
    if others:
        yield _bullets(others)
    if diff.weakened:
        yield f"⚠️ {wording.weakens(diff)}:"
        yield _bullets(wording.weakenings(diff))


def details(diff: Diff) -> Iterator[str]:
    for model in wording.detailed(diff):
        yield f"### {inline(model.name)}: {model.outcome}"
        if facts := list(wording.facts(model)):
            yield _bullets(facts)
        if totals := wording.totals_table(model.totals):
            yield _table(totals)
        if sample := wording.sample_table(model):
            yield folded("Some rows that differ", _table(sample))


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {inline(line)}" for line in lines)


def _table(rows: wording.Table) -> str:
    header, *body = ([inline(cell) for cell in row] for row in rows)
    return table(header, body)
