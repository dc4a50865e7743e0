"""The commands that close periods, and keep them closed."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.cli.output import progress, show
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.report.periods import Periods

_PERIOD = "Such as 2026-11, 2026-Q4 or 2026."
_KEY = "Your SSH private key, or its public half if an agent holds it."
_AT_THE_HEAD = {"target", "policy"}

Name = Annotated[str, Argument(metavar="PERIOD", help=_PERIOD)]
Models = Annotated[
    list[str] | None,
    Argument(metavar="[MODEL]...", help="Default: every model that has the period."),
]
From = Annotated[datetime | None, options.day("--from", "The first day, for any other name.")]
To = Annotated[datetime | None, options.day("--to", "Its last day.")]


@options.shared(but=_AT_THE_HEAD, runs_dbt=True)
def close(
    settings: Settings,
    period: Name,
    models: options.Models = None,
    first: From = None,
    last: To = None,
    key: Annotated[Path | None, Option(metavar="FILE", help=_KEY)] = None,
    format: options.PageFormat = "text",
    output: options.Output = None,
) -> None:
    """Rebuild a period from its sources, tie it to production, and record its figures."""
    from certification_pipeline.pipeline.close import CloseRequest, close

    request = CloseRequest(period, models or (), first and first.date(), last and last.date(), key)
    raise Exit(_shown(close(settings, request, progress), format, output))


@options.shared(*options.RECORD)
def approve(
    settings: Settings,
    period: Name,
    key: Annotated[Path, Option(metavar="FILE", help=_KEY)],
    format: options.PageFormat = "text",
    output: options.Output = None,
) -> None:
    """Sign a close that someone else prepared."""
    from certification_pipeline.pipeline.close.approve import approve

    raise Exit(_shown(approve(settings, period, key), format, output))


@options.shared(but=_AT_THE_HEAD)
def verify(
    settings: Settings,
    period: Annotated[
        str | None, Argument(metavar="[PERIOD]", help="Default: every closed period.")
    ] = None,
    models: Models = None,
    format: options.PageFormat = "text",
    output: options.Output = None,
) -> None:
    """Check production and the signatures against what was closed."""
    from certification_pipeline.pipeline.close.verify import verify

    raise Exit(_shown(verify(settings, period, models or ()), format, output))


@options.shared(*options.RECORD)
def reopen(
    settings: Settings,
    period: Name,
    reason: Annotated[str, Option(help="Why. The next close shows it, with your name.")],
    models: Models = None,
    format: options.PageFormat = "text",
    output: options.Output = None,
) -> None:
    """Allow a closed period's figures to change."""
    from certification_pipeline.pipeline.close.approve import reopen

    _shown(reopen(settings, period, models or (), reason), format, output)


@options.shared(*options.RECORD)
def periods(
    settings: Settings, format: options.PageFormat = "text", output: options.Output = None
) -> None:
    """List the periods that have been closed, as they were last seen."""
    from certification_pipeline.pipeline.record import periods

    _shown(periods(settings), format, output)


def _shown(answer: "Periods", format: str, output: Path | None) -> int:
    from certification_pipeline.render.periods import html, markdown, text

    show(answer, format, output, text=text, markdown=markdown, html=html)
    return answer.exit_code
