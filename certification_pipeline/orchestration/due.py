"""When a model is run again, or triaged. These are pure functions of the ledger and the time."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from certification_pipeline.ledger.events import Outcome
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.reasons import Reason
from certification_pipeline.report.claims import Claim

BACK_OFF = (timedelta(minutes=2), timedelta(minutes=30))
"""The wait before each retry. After the last, only a commit or the daily schedule starts a run."""
PRESUMED_DEAD = timedelta(hours=1)
"""How long a run may stay silent."""

_OF_THE_TABLE: tuple[Claim, ...] = (
    *("production_grain", "production_fresh", "production_tests"),
    *("reconciled", "closed_periods"),
)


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
    is_waiting = last.reason_code == Reason.WAITING_FOR_PRODUCTION
    if schedule.awaits or is_waiting or _blames_the_table(last):
        built = last_build(state.subject, schedule.waiting_for)
        if built and built > last.started_at:
            return f"built after {last.run_id}"
    retry = schedule.inconclusive_runs - 1
    is_time = 0 <= retry < len(BACK_OFF) and now - last.finished_at >= BACK_OFF[retry]
    return f"after {last.run_id}" if is_time and not is_waiting else None


def _blames_the_table(run: Outcome) -> bool:
    is_broken = any(run.claims.get(claim) == "broken" for claim in _OF_THE_TABLE)
    return run.nothing_to_read or (run.verdict == "failed" and is_broken)


def unbuilt(state: ModelState) -> set[str]:
    """The nodes whose production tables the model's last run found to be behind the code."""
    last = state.schedule.last_finished
    if not last or last.verdict == "failed":
        return set()
    is_waiting = last.reason_code == Reason.WAITING_FOR_PRODUCTION
    return {*last.not_rebuilt, *((last.waiting_for or [state.subject]) if is_waiting else ())}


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
