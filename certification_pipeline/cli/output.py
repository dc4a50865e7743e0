"""Reports go to standard output or a file, and everything else to standard error."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from certification_pipeline.cli.options import Format
from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.report import Report


def progress(message: str) -> None:
    from certification_pipeline.render.plain import lines

    print(lines(message.split("\n")), end="", file=sys.stderr, flush=True)


def emit(
    report: "Report",
    format: Format,
    output: Path | None,
    show_all: bool = False,
    settings: Settings | None = None,
) -> None:
    """`settings` name the project that the findings' paths are relative to, and its ledger."""
    match format:
        case Format.json:
            write(report.to_json() + "\n", output)
        case Format.html:
            from certification_pipeline.render import html

            write(html.page(report, settings), output)
        case Format.markdown:
            from certification_pipeline.render import markdown

            write(markdown.page(report), output)
        case Format.sarif:
            from certification_pipeline.project.git import Repository
            from certification_pipeline.render import sarif

            repository = Repository.holding(settings.project_dir if settings else Path())
            write(sarif.log(report, repository.prefix if repository else ""), output)
        case Format.text:
            from certification_pipeline.render import terminal

            colour = not output and sys.stdout.isatty()
            write(terminal.text(report, show_all, colour), output)


def write(text: str, output: Path | None) -> None:
    if output is None:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.flush()
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from error
