"""The tables as they lie, trusting nothing: what an audit reads, and the one repair."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Integer, Row, Select, Table, Text, cast, func, select, union

from certification_pipeline.ledger import chain, heads
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.ledger.tables import chains, events, head


@dataclass(frozen=True)
class StoredChain:
    subject: str
    rows: Sequence[Row[Any]]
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
    with ledger.database.read() as connection:
        return StoredChain(
            subject,
            connection.execute(rows).all(),
            connection.execute(_as_declared(chains).where(chains.c.subject == subject)).first(),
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


def _as_declared(table: Table) -> Select[Any]:
    """SQLite lets an edit put anything into any column. All but the integers are read as text."""
    return select(
        *(c if isinstance(c.type, Integer) else cast(c, Text).label(c.name) for c in table.c)
    )
