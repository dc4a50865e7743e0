"""Whether a model holds its label: a pure function of its events and the time."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from typing import Any, Literal, Self

from pydantic import Field

from certification_pipeline.ledger.events import (
    EarlierHeadSeen,
    Entry,
    HeadSeen,
    HeadUnparsed,
    Held,
    ModelAtHead,
    Notified,
    Outcome,
    Published,
    Released,
    RunFinished,
    RunStarted,
    RunSummary,
    Triaged,
)
from certification_pipeline.report.base import Record

FOLD_VERSION = 1
"""Raise it whenever `advance` or `ModelState` changes, so that stored states are folded anew."""

MAX_UNTRIAGED = 10

Code = Literal[
    "certified",
    "not_in_scope",
    "held",
    "head_unparsed",
    "never_certified",
    "code_changed",
    "inconclusive",
    "failed",
    "expired",
    "waiver_expired",
]


@dataclass(frozen=True, slots=True)
class Standing:
    code: Code
    reason: str
    expires_at: datetime | None = None
    """When the label will go by itself. None without a label."""
    run_id: str | None = None
    """The run that decided it, if one did."""

    @property
    def certified(self) -> bool:
        return self.code == "certified"


class Hold(Record):
    by: str
    reason: str
    at: datetime


class Request(Record):
    """The head that last called for a new run."""

    cause: Literal["fingerprint", "upstream"]
    commit: str
    at: datetime
    position: int


class CodeVersion(Record):
    """The unbroken stretch of heads in which the model has had its present fingerprint."""

    commit: str
    seen_at: datetime
    position: int


class ModelState(Record):
    """All that a model's events add up to. Its size does not depend on how many they are.

    Every run in it is a certification: a rehearsal leaves no trace here.
    """

    subject: str
    position: int = 0
    """That of the last event."""
    model: ModelAtHead | None = None
    """As last seen in scope. It outlives a removal, so that the dataset can lose its tag."""
    tenure: CodeVersion | None = None
    """None while the model is not under `applies_to` at the head."""
    interrupted_at: datetime | None = None
    """When a head that was reported late had another fingerprint."""
    unparsed: HeadUnparsed | None = None
    hold: Hold | None = None
    deciding: Outcome | None = None
    """The latest started of the conclusive runs that count for the present fingerprint."""
    last_certified: Outcome | None = None
    had_catalog: bool = False
    request: Request | None = None
    due: bool = False
    """No run has started in answer to `request`."""
    last_started: RunSummary | None = None
    last_finished: Outcome | None = None
    """The latest started of the finished runs."""
    inconclusive_runs: int = 0
    """How many in a row since `request`."""
    untriaged: tuple[Outcome, ...] = ()
    """The latest failures with no answer yet, and `last_finished` if it is inconclusive."""
    published: dict[str, Published] = Field(default_factory=dict)
    """The last delivery to each destination."""
    notified: str | None = None

    @property
    def name(self) -> str:
        """With its version, if it has one."""
        return self.subject.split(".", 2)[-1]

    @property
    def in_scope(self) -> bool:
        return self.tenure is not None

    @property
    def unfinished(self) -> RunSummary | None:
        """The latest run, if it is still going or was killed."""
        started, finished = self.last_started, self.last_finished
        return started if started and _is_later(started, finished) else None

    @property
    def waiting_for(self) -> tuple[str, ...]:
        finished = self.last_finished
        return finished.waiting_for if finished and self.inconclusive_runs else ()

    def counts(self, run: RunSummary) -> bool:
        """Whether the run was made on the present fingerprint, with no other one seen since."""
        return (
            self.tenure is not None
            and self.model is not None
            and run.fingerprint == self.model.fingerprint
            and run.position > self.tenure.position
            and (self.interrupted_at is None or run.started_at > self.interrupted_at)
        )

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def standing(state: ModelState, now: datetime) -> Standing:
    if state.tenure is None:
        if state.model:
            return Standing("not_in_scope", "It was removed, or is no longer under applies_to.")
        return Standing(
            "not_in_scope", "It is ephemeral, or no head of the branch has had it under applies_to."
        )
    if hold := state.hold:
        return Standing("held", f"Put on hold by {hold.by} on {hold.at:%Y-%m-%d}: {hold.reason}")
    if head := state.unparsed:
        return Standing(
            "head_unparsed", f"The head, {head.commit[:8]}, does not parse: {head.problem}"
        )
    if state.deciding:
        return _decided(state.deciding, now)
    if state.inconclusive_runs and state.last_finished:
        return Standing("inconclusive", f"Could not be checked: {state.last_finished.reason}")
    if state.last_certified:
        return Standing(
            "code_changed",
            f"Its code changed at {state.tenure.commit[:8]} and has not been certified since.",
        )
    return Standing("never_certified", "It has not been certified yet.")


def _decided(run: Outcome, now: datetime) -> Standing:
    when = f"at {(run.commit or '')[:8]} on {run.finished_at:%Y-%m-%d}"
    if run.verdict != "certified":
        return Standing("failed", f"Failed {when}: {run.reason}", run_id=run.run_id)
    end = run.expires_at
    if end is None or now < end:
        return Standing("certified", f"Certified {when}.", end, run.run_id)
    if end == run.waived_until:
        reason = f"A waiver that it used ran out at {minute(end)}."
        return Standing("waiver_expired", reason, run_id=run.run_id)
    return Standing("expired", f"Its certificate expired at {minute(end)}.", run_id=run.run_id)


def minute(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def fold(subject: str, entries: Iterable[Entry]) -> ModelState:
    return reduce(advance, entries, ModelState(subject=subject))


def advance(state: ModelState, entry: Entry) -> ModelState:
    """The state after one more event."""
    state = state.but(position=entry.position)
    match event := entry.event:
        case HeadSeen():
            return _head_seen(state.but(unparsed=None), event, entry)
        case HeadUnparsed():
            return state.but(unparsed=event)
        case EarlierHeadSeen():
            return _earlier_head_seen(state, event, entry)
        case RunStarted(mode="certification"):
            return _run_started(state, event, entry)
        case RunFinished(outcome=Outcome(mode="certification") as run):
            return _run_finished(state, run)
        case Triaged(run_id=run_id):
            return state.but(untriaged=tuple(r for r in state.untriaged if r.run_id != run_id))
        case Published():
            return state.but(published=state.published | {event.destination: event})
        case Notified():
            return state.but(notified=event.about)
        case Held():
            return state.but(hold=Hold(by=event.by, reason=event.reason, at=entry.at))
        case Released():
            return state.but(hold=None)
    return state


def _head_seen(state: ModelState, head: HeadSeen, entry: Entry) -> ModelState:
    if head.model is None:
        return state.but(tenure=None, deciding=None, due=False, inconclusive_runs=0)
    same = state.tenure and state.model and state.model.fingerprint == head.model.fingerprint
    state = state.but(model=head.model)
    if same:
        return _ask(state, "upstream", head.commit, entry) if head.upstream_changed else state
    tenure = CodeVersion(commit=head.commit, seen_at=head.seen_at, position=entry.position)
    state = state.but(tenure=tenure, interrupted_at=None, deciding=None)
    return _ask(state, "fingerprint", head.commit, entry)


def _earlier_head_seen(state: ModelState, head: EarlierHeadSeen, entry: Entry) -> ModelState:
    state = state.but(interrupted_at=max(head.seen_at, state.interrupted_at or head.seen_at))
    if state.deciding and state.counts(state.deciding):
        return state
    return _ask(state.but(deciding=None), "fingerprint", head.commit, entry)


def _ask(
    state: ModelState, cause: Literal["fingerprint", "upstream"], commit: str, entry: Entry
) -> ModelState:
    request = Request(cause=cause, commit=commit, at=entry.at, position=entry.position)
    return state.but(request=request, due=True, inconclusive_runs=0)


def _run_started(state: ModelState, start: RunStarted, entry: Entry) -> ModelState:
    run = summary(start, entry)
    # A run on an older commit has this model's code, but may lack the change upstream.
    up_to_date = start.on_last_head or (state.request and state.request.commit == run.commit)
    return state.but(last_started=run, due=state.due and not (up_to_date and state.counts(run)))


def summary(start: RunStarted, entry: Entry) -> RunSummary:
    return RunSummary(**dict(start), position=entry.position, started_at=entry.at)


def _run_finished(state: ModelState, run: Outcome) -> ModelState:
    state = state.but(had_catalog=state.had_catalog or run.had_catalog)
    if run.verdict == "certified" and _is_later(run, state.last_certified):
        state = state.but(last_certified=run)
    if run.verdict != "inconclusive" and state.counts(run) and _is_later(run, state.deciding):
        state = state.but(deciding=run)
    if _is_later(run, state.last_finished):
        state = _latest_finished(state, run)
    if run.verdict == "failed":
        state = state.but(untriaged=(*state.untriaged, run)[-MAX_UNTRIAGED:])
    return state


def _latest_finished(state: ModelState, run: Outcome) -> ModelState:
    failures = tuple(other for other in state.untriaged if other.verdict == "failed")
    if run.verdict != "inconclusive":
        return state.but(last_finished=run, inconclusive_runs=0, untriaged=failures)
    asked_for = state.counts(run) and state.request and run.position > state.request.position
    return state.but(
        last_finished=run,
        inconclusive_runs=state.inconclusive_runs + 1 if asked_for else 0,
        untriaged=(*failures, run),
    )


def _is_later(run: RunSummary, other: RunSummary | None) -> bool:
    return other is None or run.position > other.position
