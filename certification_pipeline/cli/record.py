"""The commands that read or add to the ledger."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.cli.output import progress, write
from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.selection import KnownModels
    from certification_pipeline.ledger.state import ModelState

T = TypeVar("T")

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
    format: options.AnswerFormat = options.PlainFormat.text,
    output: options.Output = None,
) -> None:
    """Show which models hold a certificate, and why the others do not."""
    from certification_pipeline.ledger import LedgerView
    from certification_pipeline.ledger.answers import status_of
    from certification_pipeline.pipeline import branch
    from certification_pipeline.pipeline.exposures import exposure_status
    from certification_pipeline.render.ledger_text import status_text
    from certification_pipeline.render.plain import lines

    if models and exposure is not None:
        raise InputError("Name models or an --exposure, and not both.")
    when = _time(at) if at else None
    past = when if when and when < datetime.now(UTC) else None
    with LedgerView.of(settings, create=not past) as ledger:
        if past:
            unseen = branch.observe_if_unseen_since(past, settings, ledger)
        else:
            unseen = branch.observe(settings, ledger)
        if exposure is None:
            answer = status_of(ledger, models or (), when, unseen)
            text, exit_code = status_text(answer), 0
        else:
            answer = read = exposure_status(ledger, exposure, when, unseen)
            text, exit_code = lines(read.lines()) + status_text(read), int(not read.usable)
    is_json = format == options.PlainFormat.json
    write(answer.model_dump_json(indent=2) + "\n" if is_json else text, output)
    raise Exit(exit_code)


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
    """List a model's runs, holds and lapses, newest first."""
    from certification_pipeline.ledger import LedgerView
    from certification_pipeline.ledger.history import history_of
    from certification_pipeline.render.ledger_text import history_text

    with LedgerView.of(settings) as ledger:
        answer = history_of(ledger, known_model(settings, ledger, model).subject, limit or None)
    is_json = format == options.PlainFormat.json
    write(answer.model_dump_json(indent=2) + "\n" if is_json else history_text(answer), output)


Why = Annotated[str, Option("--reason", help="Why. It stays on the record, with your name.")]
Force = Annotated[bool, Option("--force", help="Hold it even in a ledger with no certification.")]


@options.shared(*options.RECORD)
def hold(settings: Settings, model: options.OneModel, reason: Why, force: Force = False) -> None:
    """Withdraw a model's label until someone releases it, whatever its runs say."""
    from certification_pipeline.identity import current_user
    from certification_pipeline.ledger import Ledger, LedgerView
    from certification_pipeline.ledger.selection import select_versions
    from certification_pipeline.render.plain import lines

    with LedgerView.of(settings) as view:
        if not force and not any(state.schedule.last_started for state in view.states().values()):
            _known(select_versions, settings, view, model)
            raise InputError(
                f"The ledger {view.name} has no certification runs, so no label depends on it. "
                "Name the team's ledger with --ledger, or hold the model here with --force."
            )
    user = current_user()
    with Ledger.of(settings) as ledger:
        states = _known(select_versions, settings, ledger, model)
        for state in states:
            ledger.hold(state.subject, user, reason)
    said = [
        *(
            f"{user} put {s.name} on hold. It has no label until `certify release {s.name}`."
            for s in states
        ),
        f"The ledger is {ledger.name}.",
    ]
    write(lines(said), None)


@options.shared(*options.RECORD)
def release(settings: Settings, model: options.OneModel, reason: Why) -> None:
    """End a hold. The label returns only if the model's runs still earn it."""
    from certification_pipeline.identity import current_user
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.selection import select_versions
    from certification_pipeline.render.plain import lines

    user = current_user()
    with Ledger.of(settings, create=False) as ledger:
        states = _known(select_versions, settings, ledger, model)
        names = [state.name for state in states if ledger.release(state.subject, user, reason)]
    if not names:
        raise InputError(f"{model} is not on hold in the ledger {ledger.name}.")
    said = (f"{user} released {n}. `certify status {n}` shows if it has its label." for n in names)
    write(lines([*said, f"The ledger is {ledger.name}."]), None)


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
    models: options.Models = None,
    first: From = None,
    last: To = None,
    output: Folder = None,
    against: Against = None,
    rebuild: Rebuild = False,
    format: options.AnswerFormat = options.PlainFormat.text,
) -> None:
    """Verify the ledger's hash chains, and export the evidence of all models or of some."""
    from certification_pipeline.audit import commands as auditing
    from certification_pipeline.audit.summary import Summary
    from certification_pipeline.ledger import Ledger, LedgerView

    earlier = Summary.load(against) if against else None
    with (Ledger if rebuild else LedgerView).of(settings, create=False) as ledger:
        for subject in auditing.rebuild(ledger, earlier) if rebuild else ():
            progress(f"Rebuilt the stored state of {subject}.")
        dates = auditing.dates_of(ledger, first and first.date(), last and last.date())
        only = auditing.chains_of(ledger, models or ())
        if output is None:
            summary, exported = auditing.verify(ledger, earlier), False
        else:
            summary, exported = auditing.export(ledger, output, dates, earlier, only)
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
    take_over: Annotated[
        bool, Option("--take-over", help="Replace the labels that another ledger published.")
    ] = False,
) -> None:
    """Make DataHub agree with the ledger, and send the notifications that are due."""
    from certification_pipeline import publish as publishing
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.selection import known_models, select
    from certification_pipeline.pipeline import branch
    from certification_pipeline.render.plain import lines

    publishing.require_destination(settings)
    with Ledger.of(settings, create=False) as ledger:
        if unseen := branch.observe(settings, ledger):
            progress(unseen)
        subjects = [s.subject for s in select(known_models(ledger), models)] if models else None
        delivery = publishing.publish(ledger, settings, subjects, take_over=take_over)
    write(lines(delivery.lines()), None)
    raise Exit(0 if delivery.complete else 3)


def known_model(settings: Settings, ledger: "Ledger", selector: str) -> "ModelState":
    from certification_pipeline.ledger.selection import select_one

    return _known(select_one, settings, ledger, selector)


def _known(
    select: Callable[["KnownModels", str], T],
    settings: Settings,
    ledger: "Ledger",
    selector: str,
) -> T:
    """Looks at the branch only for a name that is new, so a hold needs neither git nor dbt."""
    from certification_pipeline.ledger.selection import known_models
    from certification_pipeline.pipeline import branch

    with suppress(InputError):
        return select(known_models(ledger), selector)
    unseen = branch.observe(settings, ledger)
    known = known_models(ledger)
    if unseen and not known.states:
        raise InputError(f"The ledger {ledger.name} knows no model yet. {unseen}")
    return select(known, selector)
