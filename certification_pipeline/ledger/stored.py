"""Reads the tables for an audit, without trusting them, and rebuilds a wrong stored state."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

from sqlalchemy import Integer, Row, Select, Table, Text, cast, func, select, union

from certification_pipeline.ledger import chain, heads
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.ledger.tables import chains, events, head


class StoredEvent(NamedTuple):
    subject: str
    position: int
    body: str
    hash: str
    kind: str
    at: str
    run_id: str | None
    failure_key: str | None
    bytes_billed: object


@dataclass(frozen=True)
class StoredChain:
    subject: str
    rows: Sequence[StoredEvent]
    tip: Row[Any] | None
    head: Row[Any] | None
    """Only for the project's chain."""


def subjects(ledger: Ledger) -> set[str]:
    with ledger.database.read() as connection:
        named = (select(cast(table.c.subject, Text)) for table in (events, chains))
        return set(connection.scalars(union(*named)))


def first_time(ledger: Ledger) -> datetime | None:
    first = select(func.min(events.c.at))
    with ledger.database.read() as connection, suppress(TypeError, ValueError):  # audit names it
        time: datetime | None = connection.scalar(first)
        return time
    return None


def stored_chain(ledger: Ledger, subject: str) -> StoredChain:
    """One snapshot a chain, so that a long audit does not keep writers waiting."""
    rows = _as_declared(events).where(events.c.subject == subject).order_by(events.c.position)
    beside = (cast(c, c.type).label(c.name) for c in chains.c)
    tip = select(*beside).where(chains.c.subject == subject)
    with ledger.database.read() as connection:
        return StoredChain(
            subject,
            _in_place([StoredEvent._make(row) for row in connection.execute(rows)]),
            connection.execute(tip).first(),
            connection.execute(_as_declared(head)).first() if subject == chain.PROJECT else None,
        )


def rebuild(ledger: Ledger, subject: str) -> None:
    """Replace what is stored beside a chain by what its events add up to."""
    with ledger.database.write() as connection:
        chain.save(connection, chain.refolded(connection, subject))
        if subject == chain.PROJECT:
            last, fingerprints = heads.replay(chain.entries(connection, subject))
            if last:
                heads.save(connection, last, fingerprints)


def _in_place(rows: Sequence[StoredEvent]) -> list[StoredEvent]:
    """A row whose position is no number takes a free one, with no hash, so it reads as edited."""
    taken = {row.position for row in rows}
    free = (position for position in count(1) if position not in taken)
    placed = (
        r if type(r.position) is int else r._replace(position=next(free), hash="") for r in rows
    )
    return sorted(placed, key=lambda row: row.position)


def _as_declared(table: Table) -> Select[Any]:
    """SQLite lets an edit put anything into any column. All but the integers are read as text."""
    return select(
        *(c if isinstance(c.type, Integer) else cast(c, Text).label(c.name) for c in table.c)
    )
