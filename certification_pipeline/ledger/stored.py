"""The tables as they lie, trusting nothing: what an audit reads, and the one repair."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, Text, cast, func, select, union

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
        return set(connection.scalars(union(select(events.c.subject), select(chains.c.subject))))


def first_time(ledger: Ledger) -> datetime | None:
    first = select(func.min(events.c.at))
    with ledger.database.read() as connection, suppress(ValueError):  # an audit names that row
        time: datetime | None = connection.scalar(first)
        return time
    return None


def stored_chain(ledger: Ledger, subject: str) -> StoredChain:
    """One snapshot a chain, so that a long audit does not keep writers waiting."""
    # As text, because SQLite lets an edit put anything into a time column.
    columns = (cast(c, Text).label(c.name) if c.name == "at" else c for c in events.c)
    rows = select(*columns).where(events.c.subject == subject).order_by(events.c.position)
    with ledger.database.read() as connection:
        return StoredChain(
            subject,
            connection.execute(rows).all(),
            connection.execute(select(chains).where(chains.c.subject == subject)).first(),
            connection.execute(select(head)).first() if subject == chain.PROJECT else None,
        )


def rebuild(ledger: Ledger, subject: str) -> None:
    """Replace what is stored beside a chain by what its events add up to."""
    with ledger.database.write() as connection:
        chain.save(connection, chain.refolded(connection, subject))
        if subject == chain.PROJECT:
            last, fingerprints = heads.replay(chain.entries(connection, subject))
            if last:
                heads.save(connection, last, fingerprints)
