"""Reports go to standard output or a file, and everything else to standard error."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from pydantic import BaseModel

    from certification_pipeline.report import Report

Answer = TypeVar("Answer", bound="BaseModel")


def progress(message: str) -> None:
    from certification_pipeline.render.plain import lines

    print(lines(message.split("\n")), end="", file=sys.stderr, flush=True)


def say(said: Iterable[str]) -> None:
    from certification_pipeline.render.plain import lines

    write(lines(said), None)


def show(
    answer: Answer, format: str, output: Path | None, **forms: Callable[[Answer], str]
) -> None:
    """`forms` holds a renderer for each format but JSON."""
    if format == "json":
        write(answer.model_dump_json(indent=2, by_alias=True) + "\n", output)
    else:
        write(forms[format](answer), output)


def emit(
    report: "Report",
    format: str,
    output: Path | None,
    show_all: bool = False,
    settings: Settings | None = None,
) -> None:
    """`settings` name the project that the findings' paths are relative to, and its ledger."""
    match format:
        case "json":
            show(report, format, output)
        case "html":
            from certification_pipeline.render import html

            write(html.page(report, settings), output)
        case "markdown":
            from certification_pipeline.render import markdown

            write(markdown.page(report), output)
        case "sarif":
            from certification_pipeline.project.git import Repository
            from certification_pipeline.render import sarif

            repository = Repository.holding(settings.project_dir if settings else Path())
            write(sarif.log(report, repository.prefix if repository else ""), output)
        case "text":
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
