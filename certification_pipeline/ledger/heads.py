"""Turns a sighting of the branch's head into events for the models that it affects."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from certification_pipeline.ledger import chain, tables
from certification_pipeline.ledger.events import (
    BranchMoved,
    EarlierHeadSeen,
    Entry,
    Event,
    HeadSeen,
    HeadUnparsed,
    ModelAtHead,
)
from certification_pipeline.ledger.standing import ModelState

MAX_PROBLEM_CHARACTERS = 500  # it is copied into every model's chain


@dataclass(frozen=True)
class Head:
    commit: str
    seen_at: datetime
    """When it was last seen."""
    problem: str | None = None
    """Why it does not parse."""


@dataclass(frozen=True)
class ParsedHead:
    fingerprints: Mapping[str, str]
    """Of every model, by unique id: one outside `applies_to` may have descendants inside."""
    in_scope: Mapping[str, ModelAtHead]
    """The models under `applies_to`, less the ephemeral ones."""
    descendants: Callable[[Collection[str]], Iterable[str]]
    """Everything downstream of any of these models."""


@dataclass(frozen=True)
class HeadChange:
    """What a sighting did to the models in scope."""

    changed: tuple[str, ...] = ()
    """New, or with a new fingerprint. They have no label until they are certified."""
    queued: tuple[str, ...] = ()
    """Downstream of a change. They keep their labels meanwhile."""
    removed: tuple[str, ...] = ()
    superseded: bool = False
    """A head that was seen later had already been recorded, and stays the head."""


def last(connection: Connection) -> Head | None:
    columns = tables.head.c
    row = connection.execute(select(columns.commit, columns.seen_at, columns.problem)).first()
    return Head(**row._asdict()) if row else None


def confirm(connection: Connection, commit: str, seen_at: datetime) -> bool:
    known = last(connection)
    if known is None or known.commit != commit:
        return False
    connection.execute(tables.head.update().values(seen_at=max(seen_at, known.seen_at)))
    return True


def record_parsed(
    connection: Connection, now: datetime, head: Head, parsed: ParsedHead
) -> HeadChange:
    tips = chain.model_tips(connection)
    if _is_superseded(connection, now, head):
        return _record_late(connection, now, head, parsed, tips.values())

    changed = _differences(stored_fingerprints(connection), parsed.fingerprints)
    edited = [subject for subject, fingerprint in changed.items() if fingerprint]
    downstream = set(parsed.descendants(edited)) if edited else set()
    before = {s: end.state.model for s, end in tips.items() if end.state.in_scope}
    moved = _differences(_fingerprints(before), _fingerprints(parsed.in_scope))
    queued = (downstream & parsed.in_scope.keys()) - moved.keys()

    additions: list[tuple[chain.Tip, Event]] = []
    for subject in sorted(before.keys() | parsed.in_scope.keys()):
        end = tips.get(subject) or chain.tip(connection, subject)
        model = parsed.in_scope.get(subject)
        if model != before.get(subject) or subject in queued or end.state.unparsed:
            seen = HeadSeen(
                commit=head.commit,
                seen_at=head.seen_at,
                model=model,
                upstream_changed=subject in queued,
            )
            additions.append((end, seen))
    joined = sorted(parsed.in_scope.keys() - before.keys())
    _move_branch(connection, now, head, changed, joined)
    chain.append(connection, now, *additions)
    return HeadChange(
        changed=tuple(subject for subject, fingerprint in moved.items() if fingerprint),
        queued=tuple(sorted(queued)),
        removed=tuple(subject for subject, fingerprint in moved.items() if not fingerprint),
    )


def record_unparsed(
    connection: Connection, now: datetime, commit: str, seen_at: datetime, problem: str
) -> HeadChange:
    problem = " ".join(problem.replace("\0", " ").split())[:MAX_PROBLEM_CHARACTERS] or "no reason"
    head = Head(commit, seen_at, problem)
    if _is_superseded(connection, now, head):
        return HeadChange(superseded=True)
    event = HeadUnparsed(commit=commit, seen_at=seen_at, problem=problem)
    additions = [
        (end, event)
        for end in chain.model_tips(connection).values()
        if end.state.in_scope and not (end.state.unparsed and end.state.unparsed.commit == commit)
    ]
    _move_branch(connection, now, head, {}, [])
    chain.append(connection, now, *additions)
    return HeadChange()


def stored_fingerprints(connection: Connection) -> dict[str, str]:
    """Those of the last head that parsed."""
    return dict(json.loads(connection.scalar(select(tables.head.c.fingerprints)) or "{}"))


def replay(project_entries: Iterable[Entry]) -> tuple[Head | None, dict[str, str]]:
    """The last head and the fingerprints, from the project's chain alone."""
    head = None
    fingerprints: dict[str, str | None] = {}
    for entry in project_entries:
        if isinstance(moved := entry.event, BranchMoved):
            head = Head(moved.commit, moved.seen_at, moved.problem)
            fingerprints |= moved.changed
    return head, _present(fingerprints)


def save(connection: Connection, head: Head, fingerprints: Mapping[str, str]) -> None:
    row = {"id": 1, "fingerprints": json.dumps(fingerprints), **vars(head)}
    tables.upsert(connection, tables.head, row)


def _is_superseded(connection: Connection, now: datetime, head: Head) -> bool:
    known = last(connection)
    if known is None or (known.commit == head.commit and known.problem and not head.problem):
        return False
    # A sighting from the future came from a wrong clock, and must not freeze every label.
    return head.seen_at < known.seen_at <= now


def _record_late(
    connection: Connection, now: datetime, head: Head, parsed: ParsedHead, tips: Iterable[chain.Tip]
) -> HeadChange:
    """A change that has been reverted since still ends the runs that started before it."""
    known = last(connection)
    if known and known.commit == head.commit:
        return HeadChange()
    event = EarlierHeadSeen(commit=head.commit, seen_at=head.seen_at)
    additions = [(end, event) for end in tips if _interrupts(end.state, head, parsed)]
    chain.append(connection, now, *additions)
    return HeadChange(superseded=True)


def _interrupts(state: ModelState, head: Head, parsed: ParsedHead) -> bool:
    if state.tenure is None or state.model is None:
        return False
    then = parsed.in_scope.get(state.subject)
    differs = then is None or then.fingerprint != state.model.fingerprint
    return differs and head.seen_at > (state.interrupted_at or state.tenure.seen_at)


def _move_branch(
    connection: Connection,
    now: datetime,
    head: Head,
    changed: dict[str, str | None],
    joined: list[str],
) -> None:
    known = last(connection)
    is_new = known is None or (known.commit, known.problem) != (head.commit, head.problem)
    if is_new or changed or joined:
        moved = BranchMoved(**vars(head), changed=changed, joined=joined)
        chain.append(connection, now, (chain.tip(connection, chain.PROJECT), moved))
    save(connection, head, _present(stored_fingerprints(connection) | changed))


def _fingerprints(models: Mapping[str, ModelAtHead | None]) -> dict[str, str]:
    return {subject: model.fingerprint for subject, model in models.items() if model}


def _differences(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    subjects = sorted(before.keys() | after.keys())
    return {s: after.get(s) for s in subjects if before.get(s) != after.get(s)}


def _present(fingerprints: Mapping[str, str | None]) -> dict[str, str]:
    return {subject: fingerprint for subject, fingerprint in fingerprints.items() if fingerprint}
