"""Events as stored text. Each names the hash of the one before it in its subject's chain."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ValidationError
from sqlalchemy import ColumnElement, Connection, Row, select

from certification_pipeline.errors import InputError
from certification_pipeline.ledger.events import (
    KINDS,
    Entry,
    Event,
    RunFinished,
    RunStarted,
    Triaged,
)
from certification_pipeline.ledger.standing import FOLD_VERSION, ModelState, advance, fold
from certification_pipeline.ledger.tables import chains, events, upsert
from certification_pipeline.report.base import Record

PROJECT = "project"
"""The subject of the chain that records heads."""


class Body(Record):
    """What is stored and hashed."""

    subject: str
    position: int
    previous: str | None
    at: datetime
    kind: str
    version: int
    event: dict[str, Any]

    def entry(self) -> Entry:
        kind = KINDS.get((self.kind, self.version))
        return Entry(self.position, self.at, kind.model_validate(self.event) if kind else None)


def digest(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()


def search_columns(event: Event) -> dict[str, Any]:
    columns: dict[str, Any] = dict.fromkeys(("run_id", "failure_key", "bytes_billed"))
    match event:
        case RunStarted():
            columns.update(run_id=event.run_id)
        case RunFinished(outcome=outcome):
            columns.update(run_id=outcome.run_id, bytes_billed=outcome.bytes_billed)
        case Triaged():
            columns.update(run_id=event.run_id, failure_key=event.failure_key)
    return columns


def decode(row: Row[Any]) -> Entry:
    try:
        return Body.model_validate_json(row.body).entry()
    except ValidationError as error:
        raise InputError(
            f"Event {row.position} of {row.subject} is damaged. Run `certify audit`."
        ) from error


def entries(connection: Connection, subject: str, *where: ColumnElement[bool]) -> Iterator[Entry]:
    query = select(events.c.subject, events.c.position, events.c.body)
    query = query.where(events.c.subject == subject, *where).order_by(events.c.position)
    return map(decode, connection.execute(query))


@dataclass(frozen=True, slots=True)
class Tip:
    """The end of a chain, and the fold of all before it."""

    state: ModelState
    hash: str | None = None


def tip(connection: Connection, subject: str) -> Tip:
    row = connection.execute(select(chains).where(chains.c.subject == subject)).first()
    return _stored(connection, row) if row else refolded(connection, subject)


def model_tips(connection: Connection) -> dict[str, Tip]:
    rows = connection.execute(select(chains).where(chains.c.subject != PROJECT)).all()
    return {row.subject: _stored(connection, row) for row in sorted(rows)}


def refolded(connection: Connection, subject: str) -> Tip:
    """From the events alone."""
    last = select(events.c.hash).where(events.c.subject == subject)
    last_hash = connection.scalar(last.order_by(events.c.position.desc()).limit(1))
    return Tip(fold(subject, entries(connection, subject)), last_hash)


def _stored(connection: Connection, row: Row[Any]) -> Tip:
    if row.fold_version != FOLD_VERSION:
        return refolded(connection, row.subject)
    try:
        return Tip(ModelState.model_validate_json(row.state), row.hash)
    except ValidationError as error:
        raise InputError(
            f"The stored state of {row.subject} is damaged. Run `certify audit`."
        ) from error


def append(connection: Connection, at: datetime, *additions: tuple[Tip, Event]) -> None:
    """Add one event to each of these chains. The connection must hold the write lock."""
    rows, tips = [], []
    for end, event in additions:
        body = Body(
            subject=end.state.subject,
            position=end.state.position + 1,
            previous=end.hash,
            at=at,
            kind=event.kind,
            version=event.version,
            event=event.model_dump(mode="json", exclude_none=True),
        )
        stored = body.model_dump_json()
        new_end = Tip(advance(end.state, body.entry()), digest(stored))
        place = body.model_dump(include={"subject", "position", "kind", "at"})
        rows.append(place | search_columns(event) | {"body": stored, "hash": new_end.hash})
        tips.append(new_end)
    if rows:
        connection.execute(events.insert(), rows)
        save(connection, *tips)


def save(connection: Connection, *tips: Tip) -> None:
    rows = (
        {
            "subject": end.state.subject,
            "position": end.state.position,
            "hash": end.hash,
            "fold_version": FOLD_VERSION,
            "state": end.state.model_dump_json(exclude_none=True),
        }
        for end in tips
    )
    upsert(connection, chains, *rows)
