"""What the ledger knows of the branch: its last head, and every node's fingerprint there."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from sqlalchemy import Connection, select

from certification_pipeline.ledger import chain, tables
from certification_pipeline.ledger.events import BranchMoved, Entry
from certification_pipeline.project import fingerprint


@dataclass(frozen=True)
class Head:
    commit: str
    seen_at: datetime
    """When it was last seen."""
    problem: str | None = None
    """Why it does not parse."""
    project: str | None = None
    """The dbt project's name. The first release did not record it."""
    ephemeral: tuple[str, ...] | None = None
    fingerprint_version: str = fingerprint.VERSION

    @classmethod
    def of(cls, moved: BranchMoved) -> Self:
        return cls(**moved.model_dump(exclude={"changed", "joined"}))

    def is_current_reading_of(self, commit: str) -> bool:
        """After an upgrade that changes the fingerprint, the same commit must be read again."""
        return (self.commit, self.fingerprint_version) == (commit, fingerprint.VERSION)


def last(connection: Connection) -> Head | None:
    """The head comes from the chain. The `head` table adds only when it was last seen."""
    events, beside = tables.events.c, tables.head.c
    moves = select(tables.events).where(events.subject == chain.PROJECT)
    moves = moves.where(events.kind == BranchMoved.kind)
    row = connection.execute(moves.order_by(events.position.desc()).limit(1)).first()
    if row is None or not isinstance(moved := chain.decode(row).event, BranchMoved):
        return None
    seen_at = connection.scalar(select(beside.seen_at).where(beside.commit == moved.commit))
    return replace(Head.of(moved), seen_at=seen_at or moved.seen_at)


def confirm(connection: Connection, commit: str, seen_at: datetime) -> bool:
    known = last(connection)
    if known is None or not known.is_current_reading_of(commit):
        return False
    connection.execute(tables.head.update().values(seen_at=max(seen_at, known.seen_at)))
    return True


def stored_fingerprints(connection: Connection) -> dict[str, str]:
    """Those of the last head that parsed."""
    return dict(json.loads(connection.scalar(select(tables.head.c.fingerprints)) or "{}"))


def replay(project_entries: Iterable[Entry]) -> tuple[Head | None, dict[str, str]]:
    """The last head and the fingerprints, from the project's chain alone."""
    head = None
    fingerprints: dict[str, str | None] = {}
    for entry in project_entries:
        if isinstance(moved := entry.event, BranchMoved):
            head = Head.of(moved)
            fingerprints |= moved.changed
    return head, {node: present for node, present in fingerprints.items() if present}


def save(connection: Connection, head: Head, fingerprints: Mapping[str, str]) -> None:
    row = {"id": 1, "commit": head.commit, "seen_at": head.seen_at, "problem": head.problem}
    tables.upsert(connection, tables.head, row | {"fingerprints": json.dumps(fingerprints)})
