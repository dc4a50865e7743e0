"""The commands that are about figures: `diff`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.report.diff import Diff


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    html = "html"


@options.shared(but={"repo"})
def diff(
    settings: Settings,
    base: Annotated[
        str, Option(metavar="REF", help="Compare with the commit at which HEAD left this branch.")
    ],
    models: Annotated[
        list[str] | None,
        Argument(
            metavar="[MODEL]...",
            help="Names, unique ids or path globs. Default: those under applies_to that the change"
            " can reach.",
        ),
    ] = None,
    expect_same: Annotated[
        bool, Option("--expect-same", help="Exit with 1 if anything differs. Proves a refactor.")
    ] = False,
    format: Annotated[Format, Option(help="The report's form.")] = Format.text,
    output: options.Output = None,
) -> None:
    """Show which figures the working tree changes, and by how much. Records nothing."""
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.pipeline.diff import diff

    found = diff(settings, base, models or (), progress)
    write(_rendered(found, format), output)
    raise Exit(found.exit_code(expect_same))


def _rendered(diff: "Diff", format: Format) -> str:
    from certification_pipeline.render.diff import html, markdown, terminal

    if format is Format.json:
        return diff.to_json() + "\n"
    forms = {Format.text: terminal.text, Format.markdown: markdown.page, Format.html: html.page}
    return forms[format](diff)
