"""From a model's events to its state. Old events must go on giving the label that they gave."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from certification_pipeline.ledger.events import (
    EarlierHeadSeen,
    Entry,
    HeadSeen,
    HeadUnparsed,
    Held,
    Hold,
    ModelAtHead,
    Notified,
    Outcome,
    PeriodApproved,
    PeriodClosed,
    PeriodReopened,
    PeriodsChecked,
    Published,
    Released,
    Rename,
    RunFinished,
    RunStarted,
    RunSummary,
    Scored,
    Triaged,
)
from certification_pipeline.ledger.periods import ClosedPeriod, in_order
from certification_pipeline.ledger.state import (
    Cause,
    CodeVersion,
    LabelState,
    ModelState,
    Request,
    Schedule,
)
from certification_pipeline.report.periods import Reopening

FOLD_VERSION = 4
"""Raise it whenever `advance` or `ModelState` changes, so that stored states are folded anew."""

MAX_UNTRIAGED = 10


def fold(subject: str, entries: Iterable[Entry]) -> ModelState:
    return reduce(advance, entries, ModelState(subject))


def advance(state: ModelState, entry: Entry) -> ModelState:
    """The state after one more event."""
    state = replace(state, position=entry.position)
    label, delivery = state.label, state.delivery
    match event := entry.event:
        case HeadSeen(model=None):
            return _left(state, event)
        case HeadSeen(model=ModelAtHead() as model):
            return _head_seen(_under_this_name(state, event.rename), model, event, entry)
        case HeadUnparsed():
            return replace(state, label=replace(label, unparsed=event))
        case EarlierHeadSeen():
            return _earlier_head_seen(state, event, entry)
        case RunStarted(mode="certification"):
            return _run_started(state, event, entry)
        case RunFinished(outcome=Outcome(mode="certification") as run):
            return _run_finished(state, run)
        case Triaged(run_id=run_id):
            return replace(state, untriaged=tuple(r for r in state.untriaged if r.run_id != run_id))
        case Scored():
            return replace(state, scored=event)
        case Published():
            published = delivery.published | {event.destination: event}
            return replace(state, delivery=replace(delivery, published=published))
        case Notified():
            return replace(state, delivery=replace(delivery, notified=event.about))
        case Held():
            hold = Hold(by=event.by, reason=event.reason, at=entry.at)
            return replace(state, label=replace(label, hold=hold))
        case Released():
            return replace(state, label=replace(label, hold=None))
        case PeriodClosed() | PeriodApproved() | PeriodReopened() | PeriodsChecked():
            return _periods_moved(state, _periods_after(state, entry), entry)
    return state


def cause_of(before: str, after: str) -> Cause:
    """Why two fingerprints differ. Each is a version, a hash of code and a hash of policy."""
    old, new = before.split(":"), after.split(":")
    if old[0] != new[0] and new[1:]:
        return "upgrade"
    return "policy" if old[:2] == new[:2] and old != new else "code"


# Heads


def _left(state: ModelState, head: HeadSeen) -> ModelState:
    """A renamed model takes its hold and its past along, and the name is free for another."""
    label = LabelState() if head.renamed_to else state.label
    return replace(
        state,
        formerly=() if head.renamed_to else state.formerly,
        periods=() if head.renamed_to else state.periods,
        renamed_to=head.renamed_to,
        retirement=head.retirement,
        label=replace(label, code=None, unparsed=None, deciding=None),
        schedule=replace(state.schedule, due=False, awaits=(), inconclusive_runs=0),
    )


def _under_this_name(state: ModelState, rename: Rename | None) -> ModelState:
    state = replace(state, renamed_to=None, retirement=None)
    if rename is None:
        return state
    label = LabelState(
        hold=rename.hold or state.label.hold,
        deciding=rename.deciding,
        last_certified=rename.last_certified,
        had_catalog=rename.had_catalog,
    )
    periods = in_order([*state.periods, *rename.periods])
    return replace(state, formerly=rename.formerly, label=label, periods=periods)


def _head_seen(state: ModelState, model: ModelAtHead, head: HeadSeen, entry: Entry) -> ModelState:
    label, schedule = replace(state.label, unparsed=None), state.schedule
    before = state.model.fingerprint if state.model else model.fingerprint
    is_new_code = not state.in_scope or before != model.fingerprint or head.change is not None
    if is_new_code:
        cause = "rename" if head.rename else cause_of(before, model.fingerprint)
        code = CodeVersion(head.commit, head.seen_at, entry.position, cause, head.change)
        # Neither a new name nor a new release mends a failure.
        stays_failed = cause in ("rename", "upgrade") and label.verdict == "failed"
        deciding = label.deciding if stays_failed else None
        label = replace(label, code=code, interrupted_at=None, deciding=deciding)
    if is_new_code or head.upstream_changed:
        awaits = tuple(sorted({*schedule.awaits, *head.changed_ancestors}))
        schedule = replace(_requested(schedule, head.commit, entry), awaits=awaits)
    return replace(state, model=model, label=label, schedule=schedule)


def _earlier_head_seen(state: ModelState, head: EarlierHeadSeen, entry: Entry) -> ModelState:
    interrupted_at = max(head.seen_at, state.label.interrupted_at or head.seen_at)
    state = replace(state, label=replace(state.label, interrupted_at=interrupted_at))
    if state.label.deciding and state.counts(state.label.deciding):
        return state
    return replace(
        state,
        label=replace(state.label, deciding=None),
        schedule=_requested(state.schedule, head.commit, entry),
    )


def _requested(schedule: Schedule, commit: str, entry: Entry) -> Schedule:
    request = Request(commit, entry.at, entry.position)
    return replace(schedule, request=request, due=True, inconclusive_runs=0)


# Periods


def _periods_after(state: ModelState, entry: Entry) -> Iterable[ClosedPeriod]:
    match event := entry.event:
        case PeriodClosed():
            about = {"subject": state.subject, "closed_at": entry.at, "prepared_by": event.by}
            yield ClosedPeriod.model_validate(dict(event) | about)
        case PeriodApproved() if closed := state.period(event.period):
            yield closed.model_copy(update={"approved_by": event.by})
        case PeriodReopened() if closed := state.period(event.period):
            reopening = Reopening(by=event.by, reason=event.reason, at=entry.at)
            yield closed.model_copy(update={"reopening": reopening})
        case PeriodsChecked():
            yield from (reduce(ClosedPeriod.after, event.checks, each) for each in state.periods)


def _periods_moved(state: ModelState, moved: Iterable[ClosedPeriod], entry: Entry) -> ModelState:
    """A reopening, or what `verify` found, may mend a failure, so a new run is due."""
    state, event = replace(state, periods=in_order([*state.periods, *moved])), entry.event
    is_news = isinstance(event, PeriodReopened) or (
        isinstance(event, PeriodsChecked) and not event.run_id
    )
    if is_news and state.label.code and state.label.verdict == "failed":
        return replace(state, schedule=_requested(state.schedule, state.label.code.commit, entry))
    return state


# Runs


def run_summary(start: RunStarted, entry: Entry) -> RunSummary:
    return RunSummary(**dict(start), position=entry.position, started_at=entry.at)


def _run_started(state: ModelState, start: RunStarted, entry: Entry) -> ModelState:
    run, request = run_summary(start, entry), state.schedule.request
    # A run on an older commit has this model's code, but may lack the change upstream.
    up_to_date = start.on_last_head or (request and request.commit == run.commit)
    due = state.schedule.due and not (up_to_date and state.counts(run))
    return replace(state, schedule=replace(state.schedule, last_started=run, due=due))


def _run_finished(state: ModelState, run: Outcome) -> ModelState:
    state = replace(state, label=_label_after(state, run))
    if state.model and run.relation and state.label.deciding == run and run.verdict == "certified":
        # A head may have been read with anyone's profile. A certification was made on production.
        state = replace(state, model=state.model.model_copy(update={"relation": run.relation}))
    untriaged = state.untriaged
    if run.is_later_than(state.schedule.last_finished):
        state = replace(state, schedule=_schedule_after(state, run))
        untriaged = tuple(other for other in untriaged if other.verdict == "failed")
        untriaged += (run,) if run.verdict == "inconclusive" else ()
    if run.verdict == "failed":
        untriaged = (*untriaged, run)[-MAX_UNTRIAGED:]
    return replace(state, untriaged=untriaged)


def _label_after(state: ModelState, run: Outcome) -> LabelState:
    label = replace(state.label, had_catalog=state.label.had_catalog or run.had_catalog)
    if run.verdict == "certified" and run.is_later_than(label.last_certified):
        label = replace(label, last_certified=run)
    withdraws = run.nothing_to_read and label.verdict in ("certified", None)
    decides = run.verdict != "inconclusive" or withdraws
    if decides and state.counts(run) and run.is_later_than(label.deciding):
        label = replace(label, deciding=run)
    return label


def _schedule_after(state: ModelState, run: Outcome) -> Schedule:
    schedule, request = state.schedule, state.schedule.request
    asked_for = state.counts(run) and request is not None and run.position > request.position
    is_inconclusive = asked_for and run.verdict == "inconclusive"
    is_answered = asked_for and run.verdict == "certified" and not schedule.due
    return replace(
        schedule,
        last_finished=run,
        inconclusive_runs=schedule.inconclusive_runs + 1 if is_inconclusive else 0,
        awaits=run.not_rebuilt if is_answered else schedule.awaits,
    )
