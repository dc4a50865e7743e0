"""`certify status`, `history`, `periods`, `hold` and `release`, which need no warehouse."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TypeVar

from certification_pipeline.errors import InputError
from certification_pipeline.identity import current_user
from certification_pipeline.ledger import Ledger, LedgerView
from certification_pipeline.ledger.answers import Status, status_of
from certification_pipeline.ledger.history import History, history_of
from certification_pipeline.ledger.period_answers import periods_of
from certification_pipeline.ledger.selection import (
    KnownModels,
    known_models,
    select_one,
    select_versions,
)
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline import branch
from certification_pipeline.pipeline.exposures import ExposureStatus, exposure_status
from certification_pipeline.report.periods import Periods
from certification_pipeline.settings import Settings

T = TypeVar("T")


def status(settings: Settings, models: Sequence[str], at: datetime | None) -> Status:
    with _up_to(at, settings) as (ledger, unseen):
        return status_of(ledger, models, at, unseen)


def status_of_exposure(settings: Settings, name: str, at: datetime | None) -> ExposureStatus:
    with _up_to(at, settings) as (ledger, unseen):
        return exposure_status(ledger, name, at, unseen)


def history(settings: Settings, model: str, limit: int | None) -> History:
    with LedgerView.of(settings) as ledger:
        return history_of(ledger, known_model(settings, ledger, model).subject, limit)


def periods(settings: Settings) -> Periods:
    with LedgerView.of(settings) as ledger:
        note = f"The ledger is {ledger.name}. `certify verify` reads production again."
        return periods_of(ledger).model_copy(update={"notes": (note,)})


def hold(settings: Settings, model: str, reason: str, force: bool) -> list[str]:
    """Returns what to tell the user."""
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
    names = [state.name for state in states]
    said = (f"{user} put {n} on hold. It has no label until `certify release {n}`." for n in names)
    return [*said, f"The ledger is {ledger.name}."]


def release(settings: Settings, model: str, reason: str) -> list[str]:
    """Returns what to tell the user."""
    user = current_user()
    with Ledger.of(settings, create=False) as ledger:
        states = _known(select_versions, settings, ledger, model)
        names = [state.name for state in states if ledger.release(state.subject, user, reason)]
    if not names:
        raise InputError(f"{model} is not on hold in the ledger {ledger.name}.")
    said = (f"{user} released {n}. `certify status {n}` shows if it has its label." for n in names)
    return [*said, f"The ledger is {ledger.name}."]


def known_model(settings: Settings, ledger: Ledger, selector: str) -> ModelState:
    return _known(select_one, settings, ledger, selector)


@contextmanager
def _up_to(at: datetime | None, settings: Settings) -> Iterator[tuple[Ledger, str | None]]:
    """The ledger, told of the branch's head if that matters then, and why it could not be."""
    past = at if at and at < datetime.now(UTC) else None
    with LedgerView.of(settings, create=not past) as ledger:
        if past:
            yield ledger, branch.observe_if_unseen_since(past, settings, ledger)
        else:
            yield ledger, branch.observe(settings, ledger)


def _known(
    select: Callable[[KnownModels, str], T],
    settings: Settings,
    ledger: Ledger,
    selector: str,
) -> T:
    """Looks at the branch only for a name that is new, so a hold needs neither git nor dbt."""
    with suppress(InputError):
        return select(known_models(ledger), selector)
    unseen = branch.observe(settings, ledger)
    known = known_models(ledger)
    if unseen and not known.states:
        raise InputError(f"The ledger {ledger.name} knows no model yet. {unseen}")
    return select(known, selector)
