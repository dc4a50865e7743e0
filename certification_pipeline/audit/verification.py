"""Checks each chain against its own hashes, its stored state and an earlier export."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from certification_pipeline.ledger import Ledger, chain, heads, stored
from certification_pipeline.ledger.chain import PROJECT, Body
from certification_pipeline.ledger.events import BranchMoved, Entry
from certification_pipeline.ledger.fold import FOLD_VERSION, fold
from certification_pipeline.ledger.stored import StoredChain, StoredEvent
from certification_pipeline.report.base import Record

_REBUILD = "Its events are intact: `certify audit --rebuild` restores it from them."


class ChainHead(Record):
    position: int
    hash: str


class Problem(Record):
    subject: str
    position: int | None = None
    code: str
    """`edited`, `removed`, `reordered`, `cut_short`, `rebuilt` or `state_differs`."""
    message: str


@dataclass(frozen=True)
class CheckedChain:
    subject: str
    bodies: list[str]
    entries: list[Entry]
    """Those that were not edited. An edited one may hold anything."""
    head: ChainHead | None
    problems: list[Problem]


def check_chains(ledger: Ledger, earlier: Mapping[str, ChainHead]) -> Iterator[CheckedChain]:
    """The project's chain, then every chain that exists or once did."""
    project = _check(stored.stored_chain(ledger, PROJECT), earlier.get(PROJECT))
    moves = (entry.event for entry in project.entries if isinstance(entry.event, BranchMoved))
    joined = {subject for move in moves for subject in move.joined}
    if project.head or project.problems:
        yield project
    for subject in sorted((stored.subjects(ledger) | joined | earlier.keys()) - {PROJECT}):
        checked = _check(stored.stored_chain(ledger, subject), earlier.get(subject))
        if not checked.head and not checked.problems:
            message = "The whole chain was removed: the project's chain names this model."
            checked.problems.append(Problem(subject=subject, code="removed", message=message))
        yield checked


def _check(found: StoredChain, earlier: ChainHead | None) -> CheckedChain:
    entries, faults = _walk(found)
    faults += _against_export(found, earlier)
    faults = faults or _against_tip(found) or _against_state(found, entries)
    last = found.rows[-1] if found.rows else None
    return CheckedChain(
        found.subject,
        [str(row.body) for row in found.rows],
        entries,
        ChainHead(position=last.position, hash=last.hash) if last else None,
        [Problem(subject=found.subject, position=p, code=c, message=m) for p, c, m in faults],
    )


_Fault = tuple[int | None, str, str]


def _walk(found: StoredChain) -> tuple[list[Entry], list[_Fault]]:
    entries: list[Entry] = []
    faults: list[_Fault] = []
    before: StoredEvent | None = None
    for row in found.rows:
        expected = before.position + 1 if before else 1
        if row.position > expected:
            faults.append((expected, "removed", f"{_events(expected, row.position - 1)} removed."))
        body, entry = _read(row)
        if fault := _row_fault(row, body, entry):
            faults.append(fault)
        elif body and row.position == expected and body.previous != (before and before.hash):
            earlier = row.position - 1
            if not faults or faults[-1][0] != earlier:
                message = f"Event {earlier} was edited: event {row.position} names another hash."
                faults.append((earlier, "edited", message))
                entries = [each for each in entries if each.position != earlier]
        if entry and not (fault and fault[1] == "edited"):
            entries.append(entry)
        before = row
    return entries, faults


def _read(row: StoredEvent) -> tuple[Body | None, Entry | None]:
    try:
        body = Body.model_validate_json(row.body)
        return body, body.entry()
    except ValueError:
        return None, None


def _row_fault(row: StoredEvent, body: Body | None, entry: Entry | None) -> _Fault | None:
    event = f"Event {row.position} ({row.kind})"
    if body and (body.subject, body.position) != (row.subject, row.position):
        origin = f"event {body.position} of {body.subject}"
        return row.position, "reordered", f"{event} is out of order: it was written as {origin}."
    if body is None or entry is None or chain.digest(str(row.body)) != row.hash:
        return row.position, "edited", f"{event} was edited: its text does not match its hash."
    columns = {"kind": body.kind} | (chain.search_columns(entry.event) if entry.event else {})
    if not columns.items() <= row._asdict().items() or not _is_time(row.at, body.at):
        return row.position, "edited", f"{event} was edited: its columns differ from its text."
    return None


def _is_time(text: str, time: datetime) -> bool:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC) == time
    except ValueError:
        return False


def _against_export(found: StoredChain, earlier: ChainHead | None) -> list[_Fault]:
    if earlier is None:
        return []
    length = found.rows[-1].position if found.rows else 0
    if length < earlier.position:
        gone = _events(length + 1, earlier.position)
        return [(length + 1, "cut_short", f"Cut short since the earlier export. {gone} removed.")]
    if any(row.position == earlier.position and row.hash != earlier.hash for row in found.rows):
        message = f"Rebuilt since the earlier export: event {earlier.position} has another hash."
        return [(earlier.position, "rebuilt", message)]
    return []


def _against_tip(found: StoredChain) -> list[_Fault]:
    length = len(found.rows)
    if found.tip is None:
        return []
    if found.tip.position > length:
        gone = _events(length + 1, found.tip.position)
        return [(length + 1, "removed", f"{gone} removed from the end.")]
    if length and found.tip.position == length and found.tip.hash != found.rows[-1].hash:
        return [(length, "edited", f"Event {length} was edited: the chain's head is another hash.")]
    return []


def _against_state(found: StoredChain, entries: list[Entry]) -> list[_Fault]:
    try:
        agrees = _state_agrees(found, entries) and _head_agrees(found, entries)
    except ValueError:
        agrees = False
    message = f"The stored state differs from the events. {_REBUILD}"
    return [] if agrees else [(None, "state_differs", message)]


def _state_agrees(found: StoredChain, entries: list[Entry]) -> bool:
    if found.tip is None:
        return not entries
    if found.tip.fold_version != FOLD_VERSION:
        return True  # this release does not read it
    return bool(found.tip.state == chain.encode(fold(found.subject, entries)))


def _head_agrees(found: StoredChain, entries: list[Entry]) -> bool:
    last, fingerprints = heads.replay(entries)
    if last is None or found.head is None:
        return last is None and found.head is None
    kept = (found.head.commit, found.head.problem, json.loads(found.head.fingerprints))
    return kept == (last.commit, last.problem, fingerprints)


def _events(first: int, last: int) -> str:
    return f"Event {first} was" if first == last else f"Events {first} to {last} were"
