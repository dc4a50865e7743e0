"""Events as stored text. Each names the hash of the one before it in its subject's chain.

Each also names the hash of the state that it leads to. So the state that is stored beside a chain
is checked by reading one event, and folded anew if that event does not vouch for it.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, Row, Select, bindparam, func, select

from certification_pipeline.errors import InputError
from certification_pipeline.ledger.events import (
    KINDS,
    Entry,
    Event,
    RunFinished,
    RunStarted,
    Triaged,
)
from certification_pipeline.ledger.fold import FOLD_VERSION, advance, fold
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.tables import chains, events, upsert
from certification_pipeline.report.base import Record

PROJECT = "project"
"""The subject of the chain that records heads and closes."""

_HASHED = (events.c.subject, events.c.position, events.c.body, events.c.hash)


class Body(Record):
    """What is stored and hashed."""

    subject: str
    position: int
    previous: str | None
    at: datetime
    kind: str
    version: int
    event: dict[str, Any]
    state_hash: str | None = None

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
    return _verified(row)[1]


def entries(connection: Connection, subject: str) -> Iterator[Entry]:
    query = select(*_HASHED).where(events.c.subject == subject).order_by(events.c.position)
    previous = None
    for row in connection.execute(query):
        body, entry = _verified(row)
        if body.previous != previous:
            raise damaged(subject, f"the event before event {row.position} was edited or removed")
        previous = row.hash
        yield entry


def encode(state: ModelState) -> str:
    return _states().dump_json(state, exclude_none=True).decode()


@dataclass(frozen=True, slots=True)
class Tip:
    """The end of a chain, and the fold of all before it."""

    state: ModelState
    hash: str | None = None


def tip(connection: Connection, subject: str) -> Tip:
    return tips(connection, subject).get(subject) or Tip(ModelState(subject))


def tips(connection: Connection, only: str | None = None) -> dict[str, Tip]:
    """Of every chain, or of one."""
    stored_states, last_events = _queries_of_tips(of_one=bool(only))
    stored = {row.subject: row for row in connection.execute(stored_states, {"only": only})}
    last = {row.subject: row for row in connection.execute(last_events, {"only": only})}
    return {
        subject: _tip(connection, subject, last.get(subject), stored.get(subject))
        for subject in sorted(stored.keys() | last.keys(), key=str)
    }


@cache
def _queries_of_tips(of_one: bool) -> tuple[Select[Any], Select[Any]]:
    """They take longer to build than to run, and every command runs them for every model."""
    ends = select(
        events.c.subject, func.max(events.c.position).label("last"), func.count().label("length")
    ).group_by(events.c.subject)
    stored_states = select(chains)
    if of_one:
        ends = ends.where(events.c.subject == bindparam("only"))
        stored_states = stored_states.where(chains.c.subject == bindparam("only"))
    end = ends.subquery()
    last_events = select(*_HASHED, end.c.length).join_from(
        end, events, (events.c.subject == end.c.subject) & (events.c.position == end.c.last)
    )
    return stored_states, last_events


def refolded(connection: Connection, subject: str) -> Tip:
    """From the events alone."""
    last = select(events.c.hash).where(events.c.subject == subject)
    last_hash = connection.scalar(last.order_by(events.c.position.desc()).limit(1))
    return Tip(fold(subject, entries(connection, subject)), last_hash)


def append(connection: Connection, at: datetime, *additions: tuple[Tip, Event]) -> None:
    """Add one event to each of these chains. The connection must hold the write lock."""
    rows, new_ends = [], []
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
        state = advance(end.state, body.entry())
        stored = body.model_copy(update={"state_hash": digest(encode(state))}).model_dump_json()
        new_ends.append(Tip(state, digest(stored)))
        place = body.model_dump(include={"subject", "position", "kind", "at"})
        rows.append(place | search_columns(event) | {"body": stored, "hash": new_ends[-1].hash})
    if rows:
        connection.execute(events.insert(), rows)
        save(connection, *new_ends)


def save(connection: Connection, *ends: Tip) -> None:
    rows = (
        {
            "subject": end.state.subject,
            "position": end.state.position,
            "hash": end.hash,
            "fold_version": FOLD_VERSION,
            "state": encode(end.state),
        }
        for end in ends
    )
    upsert(connection, chains, *rows)


def _tip(
    connection: Connection, subject: str, last: Row[Any] | None, stored: Row[Any] | None
) -> Tip:
    recorded_length = stored.position if stored and isinstance(stored.position, int) else 0
    if last is None or last.position != last.length or last.length < recorded_length:
        raise damaged(subject, "events are missing or out of order")
    vouched_for = _verified(last)[0].state_hash
    if stored and stored.fold_version == FOLD_VERSION and digest(str(stored.state)) == vouched_for:
        return Tip(_states().validate_json(stored.state), last.hash)
    return refolded(connection, subject)


def verified_body(row: Row[Any]) -> Body:
    """Its hash and its place are checked, and its event is left as plain JSON."""
    with suppress(ValidationError):
        body = Body.model_validate_json(row.body)
        is_in_place = (body.subject, body.position) == (row.subject, row.position)
        if is_in_place and digest(str(row.body)) == row.hash:
            return body
    raise _edited(row)


def _verified(row: Row[Any]) -> tuple[Body, Entry]:
    body = verified_body(row)
    with suppress(ValidationError):
        return body, body.entry()
    raise _edited(row)


def _edited(row: Row[Any]) -> InputError:
    return damaged(row.subject, f"event {row.position} was edited")


def damaged(subject: str, how: str) -> InputError:
    return InputError(
        f"The ledger is damaged: in the chain of {subject}, {how}. "
        "`certify audit` lists the damage. Restore the ledger from a backup."
    )


@cache
def _states() -> TypeAdapter[ModelState]:
    return TypeAdapter(ModelState)
