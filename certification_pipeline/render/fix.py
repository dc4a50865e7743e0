"""What `certify fix` prints."""

from collections.abc import Iterator

from certification_pipeline.render import markdown_text, plain
from certification_pipeline.report.fix import Fixes, ModelFix
from certification_pipeline.words import in_backticks

_Row = tuple[str, str]


def text(fixes: Fixes) -> str:
    said = fixes.patch.splitlines() if fixes.dry_run else []
    for name, rows in _sections(fixes):
        said += ["", name, *(f"  {label:<13}{words}" for label, words in rows)]
    return plain.lines([*said, "", *_closing(fixes)]).lstrip("\n")


def markdown(fixes: Fixes) -> str:
    blocks = [markdown_text.inline(" ".join(_closing(fixes)))]
    for name, rows in _sections(fixes):
        items = (f"- **{label}** {markdown_text.inline(words)}" for label, words in rows)
        blocks += f"### {markdown_text.inline(name)}", "\n".join(items)
    patch = [markdown_text.fenced(fixes.patch, "diff")] if fixes.patch else []
    return "\n\n".join([*blocks, *patch]) + "\n"


def html(fixes: Fixes) -> str:
    from certification_pipeline.render.html import render

    return render("fix.html", closing=_closing(fixes), sections=_sections(fixes), patch=fixes.patch)


def _sections(fixes: Fixes) -> Iterator[tuple[str, list[_Row]]]:
    for model in fixes.models:
        rows = [
            *(("would write" if fixes.dry_run else "wrote", words) for words in model.changed),
            *(("proposes", words) for words in model.proposed),
            *(("not written", words) for words in model.declined),
            *(("for you", words) for words in _remaining(model)),
        ]
        if rows:
            yield model.name, rows


def _remaining(model: ModelFix) -> Iterator[str]:
    bare = [finding for finding in model.findings if finding.rule == "column_docs" and finding.name]
    if bare:
        yield f"Describe {in_backticks(str(finding.name) for finding in bare)}. {bare[0].location}"
    for finding in (finding for finding in model.findings if finding not in bare):
        hint = " Name one with --owner." if finding.rule == "owner" and finding.fix else ""
        yield f"{finding.message}{hint} {finding.location}"


def _closing(fixes: Fixes) -> Iterator[str]:
    if not fixes.files:
        yield "There is nothing to write."
    else:
        yield f"{'It would change' if fixes.dry_run else 'Changed'} {', '.join(fixes.files)}."
    if any(model.proposed for model in fixes.models):
        yield "If a model's proposals are right, `certify fix MODEL --accept` writes them."
    ready = sum(not (model.findings or model.trouble) for model in fixes.models)
    meet = "would meet" if fixes.dry_run and fixes.files else "meet"
    yield f"{ready:,} of {len(fixes.models):,} models {meet} the static standards."
