"""When a model is run again, or triaged. These are pure functions of the ledger and the time."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from certification_pipeline.ledger.events import Outcome
from certification_pipeline.ledger.standing import ModelState
from certification_pipeline.reasons import Reason

BACK_OFF = (timedelta(minutes=2), timedelta(minutes=30))
"""The wait before each retry. After the last, only a commit or the daily schedule starts a run."""
WAITING_TIMER = timedelta(hours=1)
"""How often a model that waits for production looks again, which costs nothing."""
PRESUMED_DEAD = timedelta(hours=1)
"""How long a run may stay silent."""


class Attempt(NamedTuple):
    """The sensor's memory of launches, which may die before they reach the ledger."""

    need: str
    number: int
    at: float


def need_of(
    state: ModelState, now: datetime, built_at: Callable[[str], datetime | None]
) -> str | None:
    """Names why the model needs a run now, if it does. Each need has a name of its own."""
    if not state.in_scope or state.unparsed or not state.request:
        return None
    if state.due:
        return f"changed {state.request.at.isoformat()}"
    if unfinished := state.unfinished:
        is_dead = now - unfinished.started_at >= PRESUMED_DEAD
        return f"killed {state.request.at.isoformat()} {now.date()}" if is_dead else None
    last = state.last_finished
    if not last or not state.inconclusive_runs:
        return None
    waited = now - last.finished_at
    if last.reason_code == Reason.WAITING_FOR_PRODUCTION:
        builds = filter(None, map(built_at, state.waiting_for))
        is_time = waited >= WAITING_TIMER or any(built > last.started_at for built in builds)
    else:
        retries = state.inconclusive_runs - 1
        is_time = retries < len(BACK_OFF) and waited >= BACK_OFF[retries]
    return f"after {last.run_id}" if is_time else None


def next_attempt(need: str, last: Attempt | None, now: datetime) -> Attempt | None:
    if last is None or last.need != need:
        return Attempt(need, 0, now.timestamp())
    waited = timedelta(seconds=now.timestamp() - last.at)
    if last.number < len(BACK_OFF) and waited >= BACK_OFF[last.number]:
        return Attempt(need, last.number + 1, now.timestamp())
    return None


def to_triage(state: ModelState) -> list[Outcome]:
    """Failures, and an inconclusive run that has no retry left."""
    retries_left = len(BACK_OFF) + 1 - state.inconclusive_runs
    # A wait for production goes on every hour, and is triaged once.
    is_final = retries_left == 0 if state.waiting_for else retries_left <= 0
    return [run for run in state.untriaged if run.verdict == "failed" or is_final]
