"""The schema. Its names have a prefix, so that the ledger can share a database with Dagster."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    DateTime,
    Dialect,
    Index,
    Insert,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.dialects import postgresql, sqlite

REVISION = "0002"
"""The newest migration."""
READABLE_REVISIONS = ("0001", REVISION)
"""Those that a command that only reads can answer from, with no migration."""
VERSION_TABLE = "certify_version"


class UtcTime(TypeDecorator[datetime]):
    """Stored without a zone, as SQLite has none and PostgreSQL's depends on the session."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = MetaData()

events = Table(
    "certify_events",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),
    Column("hash", Text, nullable=False),
    # The rest repeats parts of the body, to search by.
    Column("kind", Text, nullable=False),
    Column("at", UtcTime, nullable=False),
    Column("run_id", Text),
    Column("failure_key", Text),
    Column("bytes_billed", BigInteger),
    Index("certify_events_by_run", "run_id"),
    Index("certify_events_by_failure", "failure_key"),
    Index("certify_events_by_time", "kind", "at"),
)

chains = Table(
    "certify_chains",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("hash", Text, nullable=False),
    Column("fold_version", Integer, nullable=False),
    Column("state", Text, nullable=False),
)

head = Table(
    "certify_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("commit", Text, nullable=False),
    Column("seen_at", UtcTime, nullable=False),
    Column("problem", Text),
    Column("fingerprints", Text, nullable=False),
)

samples = Table(
    "certify_samples",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("rows", Text, nullable=False),
    Column("expires_at", UtcTime, nullable=False),
    Index("certify_samples_by_expiry", "expires_at"),
)

spending = Table(
    "certify_spending",
    metadata,
    Column("id", Text, primary_key=True),
    Column("budget", Text, nullable=False),
    Column("at", UtcTime, nullable=False),
    Column("amount", BigInteger, nullable=False),
)

blobs = Table(
    "certify_blobs",
    metadata,
    Column("name", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)


def upsert(connection: Connection, table: Table, *rows: dict[str, Any]) -> None:
    """Insert whole rows, or replace those with the same primary key."""
    if rows:
        connection.execute(_insert_or_replace(connection.dialect.name, table), rows)


@cache
def _insert_or_replace(dialect: str, table: Table) -> Insert:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return insert.on_conflict_do_update(
        index_elements=list(table.primary_key), set_=dict(insert.excluded.items())
    )
