"""A diff for the terminal: the answer first."""

from collections.abc import Iterator

from certification_pipeline.render import plain
from certification_pipeline.render.diff import wording
from certification_pipeline.report.diff import Diff


def text(diff: Diff) -> str:
    return plain.lines(_lines(diff))


def _lines(diff: Diff) -> Iterator[str]:
    yield from wording.answer(diff)
    if diff.weakened:
        yield from ("", f"{wording.weakens(diff)}:")
        yield from (f"  {line}" for line in wording.weakenings(diff))
    for model in wording.detailed(diff):
        yield from ("", f"{model.name}: {model.outcome}")
        yield from (f"  {fact}" for fact in wording.facts(model))
        for table in filter(
            None, [wording.totals_table(model.totals), wording.sample_table(model)]
        ):
            yield from ("", *(f"  {line}" for line in plain.table(table)))
    yield from ("", wording.compared(diff))
