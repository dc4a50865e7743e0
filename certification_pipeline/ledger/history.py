"""The ledger's answer to `history`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from certification_pipeline.ledger.events import (
    Entry,
    Held,
    PeriodApproved,
    PeriodClosed,
    PeriodReopened,
    Released,
)
from certification_pipeline.ledger.runs import Run
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.ledger.timeline import moments
from certification_pipeline.report import Mode, Result
from certification_pipeline.report.base import Record


class PastRun(Record):
    run_id: str
    mode: Mode
    verdict: str
    """As in the report, or `unfinished` for a run that is going or was killed."""
    reason: str | None = None
    commit: str | None = None
    fingerprint: str | None = None
    started_by: str | None = None
    started_at: datetime
    finished_at: datetime | None = None
    link: str | None = None
    """To the run in Dagster."""
    tickets: tuple[str, ...] = ()
    """Those of the commits that it traced."""
    result: Result | None = None


class PastEvent(Record):
    """What happened to the label, or to a period, between runs."""

    at: datetime
    kind: Literal[
        "held",
        "released",
        "lapsed",
        "renamed",
        "removed",
        "closed",
        "approved",
        "reopened",
        "restored",
    ]
    reason: str
    by: str | None = None


class History(Record):
    schema_version: Literal[1] = 1
    subject: str
    runs: tuple[PastRun, ...] = ()
    """Newest first."""
    events: tuple[PastEvent, ...] = ()
    """Newest first, as far back as the runs go."""
    more: bool = False
    """Whether there are older runs than these."""


def history_of(ledger: Ledger, subject: str, limit: int | None) -> History:
    runs = ledger.runs(subject, limit and limit + 1)
    shown = tuple(map(_past_run, runs[:limit]))
    more = len(runs) > len(shown)
    lengths = {name.subject: name.through for name in ledger.state(subject).formerly}
    events = [
        event
        for name, length in (lengths | {subject: None}).items()
        for event in _events(name, ledger.entries(name)[:length], ledger.now())
        if not more or event.at >= shown[-1].started_at
    ]
    events.sort(key=lambda event: event.at, reverse=True)
    return History(subject=subject, runs=shown, events=tuple(events), more=more)


def _past_run(run: Run) -> PastRun:
    traced = run.result and run.result.gate("traceability")
    commits = (traced and traced.commits) or ()
    return PastRun(
        **run.start.model_dump(include={"run_id", "commit", "fingerprint", "started_by", "link"}),
        mode=run.mode,
        verdict=run.verdict,
        reason=run.outcome.reason if run.outcome else None,
        started_at=run.started_at,
        finished_at=run.outcome.finished_at if run.outcome else None,
        tickets=tuple(dict.fromkeys(ticket for commit in commits for ticket in commit.tickets)),
        result=run.result,
    )


def _events(subject: str, entries: Sequence[Entry], now: datetime) -> Iterator[PastEvent]:
    for entry in entries:
        match act := entry.event:
            case Held() | Released():
                yield PastEvent(at=entry.at, kind=act.kind, reason=act.reason, by=act.by)
            case PeriodClosed():
                yield PastEvent(at=entry.at, kind="closed", reason=act.period.name, by=act.by)
            case PeriodApproved():
                yield PastEvent(at=entry.at, kind="approved", reason=act.period, by=act.by)
            case PeriodReopened():
                reason = f"{act.period}: {act.reason}"
                yield PastEvent(at=entry.at, kind="reopened", reason=reason, by=act.by)
    was_in_scope = was_certified = had_changed = False
    for time, state, then in moments(subject, entries, now):
        if was_in_scope and not state.in_scope:
            yield PastEvent(
                at=time, kind="renamed" if state.renamed_to else "removed", reason=then.reason
            )
        elif was_certified and then.code not in ("certified", "unknown", "held", "failed"):
            yield PastEvent(at=time, kind="lapsed", reason=then.reason)
        elif had_changed and then.certified:
            reason = "No closed period differs from its record any more, so the label is back."
            yield PastEvent(at=time, kind="restored", reason=reason)
        had_changed = then.code == "period_changed"
        was_in_scope, was_certified = state.in_scope, then.code in ("certified", "unknown")
