"""`certify status`"""

from datetime import UTC, date, datetime, time
from typing import Annotated

from typer import Option

from certification_pipeline.cli import options
from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

At = Annotated[
    str | None,
    Option(
        "--at",
        metavar="TIME",
        help="Answer for this time, such as 2026-03-31T17:00+01:00. UTC unless it says otherwise. "
        "A date alone means the end of that day.",
    ),
]


def status(
    models: options.Models = None,
    at: At = None,
    format: options.AnswerFormat = options.PlainFormat.text,
    output: options.Output = None,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
    dbt_executable: options.DbtExecutable = None,
) -> None:
    """Show which models hold a certificate, and why the others do not."""
    from certification_pipeline import heads
    from certification_pipeline.cli.output import write
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.answers import status_of
    from certification_pipeline.render.ledger_text import status_text

    when = _time(at) if at else None
    settings = Settings.from_options(locals())
    is_past = when is not None and when < datetime.now(UTC)
    with Ledger(settings.ledger_url(), create=not is_past) as book:
        unseen = None if is_past else heads.observe(settings, book)
        answer = status_of(book, models or (), when, unseen)
    is_json = format == options.PlainFormat.json
    write(answer.model_dump_json(indent=2) + "\n" if is_json else status_text(answer), output)


def _time(typed: str) -> datetime:
    text = typed.strip().upper().removesuffix("UTC").rstrip()
    try:
        if len(text) <= len("2026-03-31"):
            return datetime.combine(date.fromisoformat(text), time.max, UTC)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"--at `{typed}` is not a time such as 2026-03-31 or 2026-03-31T17:00+01:00."
        ) from None
