"""The commands that read or add to the ledger."""

from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.cli.output import progress, say, show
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
Exposure = Annotated[
    str | None,
    Option(
        "--exposure",
        metavar="NAME",
        help="Say whether this dbt exposure can be used. Exits with 1 if it cannot.",
    ),
]


@options.shared(*options.RECORD, "dbt_executable")
def status(
    settings: Settings,
    models: options.Models = None,
    at: At = None,
    exposure: Exposure = None,
    format: options.PlainFormat = "text",
    output: options.Output = None,
) -> None:
    """Show which models hold a certificate, and why the others do not."""
    from certification_pipeline.pipeline import record
    from certification_pipeline.render.ledger_text import status_text
    from certification_pipeline.render.plain import lines

    if models and exposure is not None:
        raise InputError("Name models or an --exposure, and not both.")
    when = _time(at) if at else None
    if exposure is None:
        show(record.status(settings, models or (), when), format, output, text=status_text)
        return
    answer = record.status_of_exposure(settings, exposure, when)
    show(answer, format, output, text=lambda answer: lines(answer.lines()) + status_text(answer))
    raise Exit(0 if answer.usable else 1)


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


Limit = Annotated[
    int, Option("--limit", min=0, max=10**9, help="Show this many runs at most. 0 shows all.")
]


@options.shared(*options.RECORD)
def history(
    settings: Settings,
    model: options.OneModel,
    limit: Limit = 50,
    format: options.PlainFormat = "text",
    output: options.Output = None,
) -> None:
    """List a model's runs, holds and lapses, newest first."""
    from certification_pipeline.pipeline.record import history
    from certification_pipeline.render.ledger_text import history_text

    show(history(settings, model, limit or None), format, output, text=history_text)


Why = Annotated[str, Option("--reason", help="Why. It stays on the record, with your name.")]
Force = Annotated[bool, Option("--force", help="Hold it even in a ledger with no certification.")]


@options.shared(*options.RECORD)
def hold(settings: Settings, model: options.OneModel, reason: Why, force: Force = False) -> None:
    """Withdraw a model's label until someone releases it, whatever its runs say."""
    from certification_pipeline.pipeline.record import hold

    say(hold(settings, model, reason, force))


@options.shared(*options.RECORD)
def release(settings: Settings, model: options.OneModel, reason: Why) -> None:
    """End a hold. The label returns only if the model's runs still earn it."""
    from certification_pipeline.pipeline.record import release

    say(release(settings, model, reason))


From = Annotated[datetime | None, options.day("--from", "The export's first day, UTC.")]
To = Annotated[datetime | None, options.day("--to", "Its last day. Default: today.")]
Folder = Annotated[
    Path | None, Option("--output", metavar="DIR", help="Export the evidence to this folder.")
]
Against = Annotated[
    Path | None,
    Option(
        "--against",
        metavar="DIR",
        help="An earlier export, or its heads.json: shows a chain that was cut short or rebuilt.",
    ),
]
Rebuild = Annotated[
    bool, Option("--rebuild", help="First restore stored states from their intact chains.")
]


@options.shared("project_dir", "repo", "state_dir", "ledger")
def audit(
    settings: Settings,
    models: options.Models = None,
    first: From = None,
    last: To = None,
    output: Folder = None,
    against: Against = None,
    rebuild: Rebuild = False,
    format: options.PlainFormat = "text",
) -> None:
    """Verify the ledger's hash chains, and export the evidence of all models or of some."""
    from certification_pipeline.audit.commands import AuditRequest, audit
    from certification_pipeline.audit.summary import Summary

    days = first and first.date(), last and last.date()
    request = AuditRequest(models or (), *days, output, against, rebuild)
    summary, exported = audit(settings, request, progress)
    show(summary, format, None, text=Summary.text)
    if output and exported:
        progress(f"The evidence is in {output / 'index.html'}.")
    elif output:
        progress(f"The export in {output} is evidence, so it was kept. Export to a new folder.")
    raise Exit(0 if summary.intact else 1)


@options.shared(but={"target", "policy"})
def publish(
    settings: Settings,
    models: options.Models = None,
    take_over: Annotated[
        bool, Option("--take-over", help="Replace the labels that another ledger published.")
    ] = False,
) -> None:
    """Make DataHub agree with the ledger, and send the notifications that are due."""
    from certification_pipeline import publish as publishing
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.selection import known_models, select
    from certification_pipeline.pipeline import branch

    publishing.require_destination(settings)
    with Ledger.of(settings, create=False) as ledger:
        if unseen := branch.observe(settings, ledger):
            progress(unseen)
        subjects = [s.subject for s in select(known_models(ledger), models)] if models else None
        delivery = publishing.publish(ledger, settings, subjects, take_over=take_over)
    say(delivery.lines())
    raise Exit(0 if delivery.complete else 3)
