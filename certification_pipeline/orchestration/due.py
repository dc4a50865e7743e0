"""When a model is run again, or triaged. These are pure functions of the ledger and the time."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from certification_pipeline.ledger.events import Outcome
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.reasons import Reason

BACK_OFF = (timedelta(minutes=2), timedelta(minutes=30))
"""The wait before each retry. After the last, only a commit or the daily schedule starts a run."""
FREE_WAITS = tuple(timedelta(hours=hours) for hours in (1, 2, 4, 8))
"""The same for a wait for production that billed nothing, as dbt may be run outside Dagster."""
PRESUMED_DEAD = timedelta(hours=1)
"""How long a run may stay silent."""


class Attempt(NamedTuple):
    """The sensor's memory of launches, which may die before they reach the ledger."""

    need: str
    number: int
    at: float


def need_of(
    state: ModelState,
    now: datetime,
    head: str,
    last_build: Callable[[str, Iterable[str]], datetime | None],
) -> str | None:
    """Names why the model needs a run now, if it does. Each need has a name of its own."""
    schedule = state.schedule
    if not state.in_scope or state.label.unparsed or not schedule.request:
        return None
    requested = schedule.request.at.isoformat()
    if schedule.due:
        return f"changed {requested}"
    if unfinished := schedule.unfinished:
        is_dead = now - unfinished.started_at >= PRESUMED_DEAD
        return f"killed {requested} {now.date()}" if is_dead else None
    if not (last := schedule.last_finished):
        return None
    if last.claims.get("tickets") == "broken" and last.commit != head:
        return f"tickets {head}"  # a later commit can supply them, and changes no fingerprint
    if schedule.awaits or _waits_for_production(last):
        built = last_build(state.subject, schedule.waiting_for)
        if built and built > last.started_at:
            return f"built after {last.run_id}"
    retry = schedule.inconclusive_runs - 1
    pauses = _pauses(last)
    is_time = 0 <= retry < len(pauses) and now - last.finished_at >= pauses[retry]
    return f"after {last.run_id}" if is_time else None


def _waits_for_production(run: Outcome) -> bool:
    return run.reason_code == Reason.WAITING_FOR_PRODUCTION


def _pauses(run: Outcome) -> tuple[timedelta, ...]:
    if _waits_for_production(run):
        return () if run.bytes_billed else FREE_WAITS
    return BACK_OFF


def next_attempt(need: str, last: Attempt | None, now: datetime) -> Attempt | None:
    if last is None or last.need != need:
        return Attempt(need, 0, now.timestamp())
    waited = timedelta(seconds=now.timestamp() - last.at)
    if last.number < len(BACK_OFF) and waited >= BACK_OFF[last.number]:
        return Attempt(need, last.number + 1, now.timestamp())
    return None


def to_triage(state: ModelState) -> list[Outcome]:
    """Failures, and an inconclusive run that has no retry left."""
    retries_left = len(BACK_OFF) + 1 - state.schedule.inconclusive_runs
    # A wait for production may go on for days, and is triaged once.
    is_final = retries_left == 0 if state.schedule.waiting_for else retries_left <= 0
    return [run for run in state.untriaged if run.verdict == "failed" or is_final]
