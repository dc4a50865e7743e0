"""The ledger's answers to `status` and `history`."""

from collections.abc import Sequence
from datetime import datetime

from certification_pipeline.errors import InputError
from certification_pipeline.ledger.runs import Run
from certification_pipeline.ledger.selection import known_models, select
from certification_pipeline.ledger.standing import ModelState, minute, standing
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.report.labels import History, Label, PastRun, Status


def status_of(
    ledger: Ledger,
    selectors: Sequence[str] = (),
    at: datetime | None = None,
    unseen: str | None = None,
) -> Status:
    """`unseen` says why the branch could not be looked at just now."""
    known, head, now = known_models(ledger), ledger.last_head(), ledger.now()
    if not known and head is None:
        raise InputError(f"The ledger {ledger.database.name} knows no model yet. {unseen or ''}")
    at = at or now
    states = select(known, selectors) if selectors else list(known.values())
    notes = [unseen] if unseen else []
    if at < now:
        states = [ledger.state_at(state.subject, at) for state in states]
    elif head and head.problem:
        notes.append(f"The head, {head.commit[:8]}, does not parse: {head.problem}")
    if unseen and head:
        notes.append(f"This is as of the head that was last seen, at {minute(head.seen_at)}.")
    if at > now:
        notes.append("That time is still to come. This is what holds then if nothing changes.")
    if head and not selectors:
        states = [state for state in states if state.in_scope]
    return Status(
        at=at,
        head=head.commit if head and at >= now else None,
        notes=tuple(notes),
        models=tuple(label_of(state, at) for state in sorted(states, key=lambda s: s.name)),
    )


def label_of(state: ModelState, at: datetime) -> Label:
    held = standing(state, at)
    return Label(
        subject=state.subject,
        certified=held.certified,
        reason=held.reason,
        reason_code=held.code,
        name=state.name,
        owner=state.model.owner if state.model else None,
        expires_at=held.expires_at,
        run_id=held.run_id,
    )


def history_of(ledger: Ledger, subject: str, limit: int | None) -> History:
    runs = ledger.runs(subject, limit and limit + 1)
    shown = tuple(map(_past_run, runs[:limit]))
    return History(subject=subject, runs=shown, more=len(runs) > len(shown))


def _past_run(run: Run) -> PastRun:
    return PastRun(
        **run.start.model_dump(include={"run_id", "commit", "fingerprint", "started_by", "link"}),
        mode=run.mode,
        verdict=run.verdict,
        reason=run.outcome.reason if run.outcome else None,
        started_at=run.started_at,
        finished_at=run.outcome.finished_at if run.outcome else None,
        result=run.result,
    )
