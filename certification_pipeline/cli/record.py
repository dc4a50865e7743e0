"""The commands that read or add to the ledger."""

from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, echo

from certification_pipeline.cli import options
from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.standing import ModelState


At = Annotated[
    str | None,
    Option(
        "--at",
        metavar="TIME",
        help="Answer for this time, such as 2026-03-31T17:00+01:00. UTC unless it says otherwise. "
        "A date alone means the end of that day.",
    ),
]


@options.shared(*options.RECORD, "dbt_executable")
def status(
    settings: Settings,
    models: options.Models = None,
    at: At = None,
    format: options.AnswerFormat = options.PlainFormat.text,
    output: options.Output = None,
) -> None:
    """Show which models hold a certificate, and why the others do not."""
    from certification_pipeline.cli.output import write
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.answers import status_of
    from certification_pipeline.pipeline import branch
    from certification_pipeline.render.ledger_text import status_text

    when = _time(at) if at else None
    is_past = when is not None and when < datetime.now(UTC)
    with Ledger(settings.ledger_url(), create=not is_past) as book:
        unseen = None if is_past else branch.observe(settings, book)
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


Limit = Annotated[
    int, Option("--limit", min=0, max=10**9, help="Show this many runs at most. 0 shows all.")
]


@options.shared(*options.RECORD)
def history(
    settings: Settings,
    model: options.OneModel,
    limit: Limit = 50,
    format: options.AnswerFormat = options.PlainFormat.text,
    output: options.Output = None,
) -> None:
    """List a model's runs, newest first."""
    from certification_pipeline.cli.output import write
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.answers import history_of
    from certification_pipeline.render.ledger_text import history_text

    with Ledger(settings.ledger_url()) as book:
        answer = history_of(book, known_model(settings, book, model).subject, limit or None)
    is_json = format == options.PlainFormat.json
    write(answer.model_dump_json(indent=2) + "\n" if is_json else history_text(answer), output)


Why = Annotated[str, Option("--reason", help="Why. It stays on the record, with your name.")]


@options.shared(*options.RECORD)
def hold(
    settings: Settings,
    model: options.OneModel,
    reason: Why,
) -> None:
    """Withdraw a model's label until someone releases it, whatever its runs say."""
    from certification_pipeline.identity import current_user
    from certification_pipeline.ledger import Ledger

    user = current_user()
    with Ledger(settings.ledger_url()) as book:
        state = known_model(settings, book, model)
        book.hold(state.subject, user, reason)
    echo(f"{user} put {state.name} on hold. It has no label until `certify release {state.name}`.")


@options.shared(*options.RECORD)
def release(
    settings: Settings,
    model: options.OneModel,
    reason: Why,
) -> None:
    """End a hold. The label returns only if the model's runs still earn it."""
    from certification_pipeline.identity import current_user
    from certification_pipeline.ledger import Ledger

    user = current_user()
    with Ledger(settings.ledger_url()) as book:
        state = known_model(settings, book, model)
        if not book.release(state.subject, user, reason):
            raise InputError(f"{state.name} is not on hold.")
    echo(f"{user} released {state.name}. `certify status {state.name}` shows if it has its label.")


_DAY = ["%Y-%m-%d"]
From = Annotated[
    datetime | None,
    Option("--from", formats=_DAY, metavar="DATE", help="The export's first day, UTC."),
]
To = Annotated[
    datetime | None,
    Option("--to", formats=_DAY, metavar="DATE", help="Its last day. Default: today."),
]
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
    first: From = None,
    last: To = None,
    output: Folder = None,
    against: Against = None,
    rebuild: Rebuild = False,
    format: options.AnswerFormat = options.PlainFormat.text,
) -> None:
    """Verify the ledger's hash chains, and export the evidence."""
    from certification_pipeline.audit import auditing
    from certification_pipeline.audit.summary import Summary
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.ledger import Ledger

    earlier = Summary.load(against) if against else None
    with Ledger(settings.ledger_url(), create=False) as book:
        for subject in auditing.rebuild(book, earlier) if rebuild else ():
            progress(f"Rebuilt the stored state of {subject}.")
        period = auditing.period_of(book, first and first.date(), last and last.date())
        if output is None:
            summary, exported = auditing.verify(book, earlier), False
        else:
            summary, exported = auditing.export(book, output, period, earlier)
    if format == options.PlainFormat.json:
        write(summary.model_dump_json(indent=2) + "\n", None)
    else:
        write(summary.text(), None)
    if output and exported:
        progress(f"The evidence is in {output / 'index.html'}.")
    elif output:
        progress(f"The export in {output} is evidence, so it was kept. Export to a new folder.")
    raise Exit(0 if summary.intact else 1)


@options.shared(but={"target", "policy"})
def publish(
    settings: Settings,
    models: options.Models = None,
) -> None:
    """Make DataHub agree with the ledger, and send the notifications that are due."""
    from certification_pipeline import publish as publishing
    from certification_pipeline.cli.output import progress
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.selection import known_models, select
    from certification_pipeline.pipeline import branch

    publishing.require_destination(settings)
    with Ledger(settings.ledger_url(), create=False) as book:
        if unseen := branch.observe(settings, book):
            progress(unseen)
        subjects = [s.subject for s in select(known_models(book), models)] if models else None
        delivery = publishing.publish(book, settings, subjects)
    print(*delivery.lines(), sep="\n")
    raise Exit(0 if delivery.complete else 3)


def known_model(settings: Settings, ledger: "Ledger", selector: str) -> "ModelState":
    """Looks at the branch only for a name that is new, so a hold needs neither git nor dbt."""
    from certification_pipeline.ledger.selection import known_models, select_one
    from certification_pipeline.pipeline import branch

    try:
        return select_one(known_models(ledger), selector)
    except InputError:
        unseen = branch.observe(settings, ledger)
    known = known_models(ledger)
    if unseen and not known:
        raise InputError(f"The ledger {ledger.database.name} knows no model yet. {unseen}")
    return select_one(known, selector)
