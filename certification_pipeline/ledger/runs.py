"""A run's events: written from a result, and read back as one."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from sqlalchemy import Connection, select

from certification_pipeline.ledger import chain, closes, samples
from certification_pipeline.ledger.events import (
    Entry,
    Outcome,
    RunFinished,
    RunStarted,
    Triaged,
    grounds_of,
)
from certification_pipeline.ledger.fold import run_summary
from certification_pipeline.ledger.tables import events
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GateResult, Mode, Result
from certification_pipeline.report.reconciliation import Digests
from certification_pipeline.report.triage import Triage

MAX_REASON_CHARACTERS = 300

_NOTHING_TO_READ = (Reason.NO_ROWS, Reason.BROKEN_VIEW)


@dataclass(frozen=True)
class Run:
    subject: str
    start: RunStarted
    started_at: datetime
    position: int
    """Where its start is in the model's chain."""
    outcome: Outcome | None = None
    """None while it is going, and for ever if it was killed."""
    result: Result | None = None
    """With its triage, and the rows of its samples until they expire."""

    @property
    def mode(self) -> Mode:
        return (self.outcome or self.start).mode

    @property
    def verdict(self) -> str:
        return self.outcome.verdict if self.outcome else "unfinished"


def events_of(connection: Connection, run_id: str) -> tuple[str, dict[str, Entry]]:
    """The run's subject, and its events by kind."""
    rows = connection.execute(select(events).where(events.c.run_id == run_id)).all()
    return rows[0].subject if rows else "", {row.kind: chain.decode(row) for row in rows}


def ids_of(connection: Connection, subject: str) -> list[str]:
    """Earliest started first, with the runs under the model's former names."""
    starts = select(events.c.run_id).where(events.c.kind == RunStarted.kind)
    starts = starts.order_by(events.c.position)
    found: list[str] = []
    for name in chain.tip(connection, subject).state.formerly:
        its_own = (events.c.subject == name.subject) & (events.c.position <= name.through)
        found += connection.scalars(starts.where(its_own))
    found += connection.scalars(starts.where(events.c.subject == subject))
    return list(dict.fromkeys(found))  # after a rename and back, a run is found twice


def digests(connection: Connection, subject: str, relation: str) -> list[Digests]:
    """Every run asks this of all runs before it, so the rest of each result is not validated."""
    names = {subject, *(name.subject for name in chain.tip(connection, subject).state.formerly)}
    ends = select(events).where(events.c.subject.in_(names), events.c.kind == RunFinished.kind)
    found = {}
    for row in connection.execute(ends):
        body = chain.verified_body(row)
        if body.version == RunFinished.version:
            outcome, result = body.event["outcome"], body.event["result"]
            if outcome["mode"] == "certification" and result.get("relation") == relation:
                for gate in result["gates"]:
                    if recorded := (gate.get("sandbox") or {}).get("digests"):
                        found[outcome["run_id"]] = Digests.model_validate(recorded)
    return [found[run_id] for run_id in ids_of(connection, subject) if run_id in found]


def read(connection: Connection, run_id: str, now: datetime) -> Run | None:
    subject, found = events_of(connection, run_id)
    for entry in found.values():
        if isinstance(entry.event, RunFinished):
            samples.put_back(connection, entry.event.result, now)
        elif isinstance(entry.event, Triaged):
            _put_back_evidence(connection, entry.event, now)
    return assemble(subject, found.values())


def assemble(subject: str, entries: Iterable[Entry]) -> Run | None:
    """From the events of one run, in any order."""
    start: tuple[RunStarted, datetime, int] | None = None
    outcome = None
    result: dict[str, Any] = {}
    for entry in entries:
        match entry.event:
            case RunStarted() as started:
                start = (started, entry.at, entry.position)
            case RunFinished() as finished:
                outcome, result = finished.outcome, finished.result | result
            case Triaged(triage=triage):
                result["triage"] = triage
    if start is None:
        return None
    return Run(subject, *start, outcome, Result.model_validate(result) if outcome else None)


def finish(connection: Connection, result: Result, now: datetime) -> None:
    subject, found = events_of(connection, result.run_id or "")
    if RunFinished.kind in found:
        return
    entry = found.get(RunStarted.kind)
    if entry is None or not isinstance(entry.event, RunStarted) or subject != result.subject:
        raise ValueError(f"Run {result.run_id} of {result.subject} was never started.")
    outcome = _outcome(entry.event, entry, result, now)
    stored = result.model_dump(mode="json")
    samples.purge(connection, now)
    samples.take_out(connection, stored, now)
    event = RunFinished(outcome=outcome, result=stored)
    chain.append(connection, now, (chain.tip(connection, subject), event))
    sandbox = (gate := result.gate("sandbox")) and gate.sandbox
    if sandbox and sandbox.periods and outcome.mode == "certification":
        closes.note_checks(connection, subject, sandbox.periods, outcome.run_id, now)


def add_triage(
    connection: Connection, run_id: str, triage: Triage, failure_key: str | None, now: datetime
) -> bool:
    subject, found = events_of(connection, run_id)
    if RunFinished.kind not in found:
        raise ValueError(f"Run {run_id} has not finished.")
    if Triaged.kind in found:
        return False
    lasting, evidence_digest = triage.without_rows(), None
    if lasting != triage:
        evidence = triage.model_dump(mode="json")["evidence"]
        evidence_digest = samples.keep_quoted(connection, evidence, found[RunFinished.kind].at)
    event = Triaged(
        run_id=run_id,
        failure_key=failure_key,
        triage=lasting.model_dump(mode="json"),
        evidence_digest=evidence_digest,
    )
    chain.append(connection, now, (chain.tip(connection, subject), event))
    return True


def earlier_triage(connection: Connection, failure_key: str, now: datetime) -> Triage | None:
    query = select(events).where(events.c.failure_key == failure_key)
    row = connection.execute(query.order_by(events.c.at.desc()).limit(1)).first()
    if row is None or not isinstance(event := chain.decode(row).event, Triaged):
        return None
    _put_back_evidence(connection, event, now)
    return Triage.model_validate(event.triage)


def _put_back_evidence(connection: Connection, event: Triaged, now: datetime) -> None:
    if event.evidence_digest and (kept := samples.find(connection, event.evidence_digest, now)):
        event.triage["evidence"] = kept


def _outcome(start: RunStarted, entry: Entry, result: Result, now: datetime) -> Outcome:
    run = dict(run_summary(start, entry))
    if result.mode != "certification":
        run["mode"] = result.mode
    if result.verdict == "certified" and start.mode == "certification":
        last_days = [finding.waiver.expires for finding in result.findings if finding.waiver]
        run["valid_until"] = now + timedelta(days=start.policy["valid_for_days"])
        run["waived_until"] = _end_of(min(last_days)) if last_days else None
    sandboxes = [gate.sandbox for gate in result.gates if gate.sandbox]
    doubt = next((gate for gate in result.gates if gate.status == "inconclusive"), None)
    reason_code = doubt.reason_code if doubt and result.verdict == "inconclusive" else None
    is_missing = any(sandbox.table_missing for sandbox in sandboxes)
    return Outcome(
        **run,
        **grounds_of(result),
        verdict=result.verdict,
        finished_at=now,
        reason=_reason(result, doubt),
        reason_code=reason_code,
        waiting_for=tuple(subject for sandbox in sandboxes for subject in sandbox.waiting_for),
        not_rebuilt=tuple(subject for sandbox in sandboxes for subject in sandbox.not_rebuilt),
        nothing_to_read=is_missing or any(g.reason_code in _NOTHING_TO_READ for g in result.gates),
        had_catalog=_had_catalog(result.gate("catalog")),
        bytes_billed=sum(sandbox.bytes_billed or 0 for sandbox in sandboxes),
    )


def _end_of(day: date) -> datetime | None:
    return None if day == date.max else datetime.combine(day + timedelta(days=1), time(), UTC)


def _had_catalog(gate: GateResult | None) -> bool:
    if gate is None or gate.status in ("skipped", "not_run"):
        return False
    return gate.reason_code != Reason.CATALOG_REQUIRED


def _reason(result: Result, doubt: GateResult | None) -> str | None:
    if errors := [error for gate in result.gates for error in gate.errors]:
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        return _one_line(f"{errors[0].rule}: {errors[0].message}") + more
    if result.verdict in ("certified", "passed"):
        return None
    return _one_line((doubt and doubt.reason) or "No gate gave a reason.")


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= MAX_REASON_CHARACTERS else f"{line[:MAX_REASON_CHARACTERS]}…"
