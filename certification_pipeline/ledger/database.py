"""Connections and transactions, and what their failures mean to a user."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from threading import Lock

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger.sqlite_file import SqliteFile, connect
from certification_pipeline.ledger.tables import (
    READABLE_REVISIONS,
    REVISION,
    VERSION_TABLE,
    metadata,
)
from certification_pipeline.reasons import Reason

WAIT_SECONDS = 60
_WRITE_LOCK = int.from_bytes(b"certify")

# Writers take turns. Their transactions are short, and so a head moves all its models at once.
_BEGIN_WRITE = {
    "sqlite": ("PRAGMA secure_delete = ON", "BEGIN IMMEDIATE"),
    "postgresql": (
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
        f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'",
        f"SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS}s'",
        f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})",
    ),
}
_BEGIN_READ = {
    "sqlite": ("BEGIN",),
    "postgresql": ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",),
}

# psycopg gives no error code for a refused login, so both drivers are judged by their words.
_WILL_NOT_PASS = re.compile(
    "unable to open|read-?only|no such (table|column)|already exists"
    "|authentication failed|no password|does not exist|permission denied|pg_hba"
    "|invalid .*(option|value)"
)
_DAMAGED = re.compile("not a database|malformed")
_EXAMPLES = "sqlite:///path/to/ledger.db or postgresql://user@host/database"

_MIGRATING = Lock()  # Alembic keeps its context in module globals


class Database:
    def __init__(self, url: str, *, create: bool, read_only: bool = False) -> None:
        """To a reader, `create` gives an empty ledger in memory where there is none."""
        self._file = SqliteFile.named_by(url)
        self._url = self._file.url if self._file else _postgres_url(url)
        shown = self._url.set(query={}).render_as_string(hide_password=True)
        self.name = str(self._file or shown)
        self._engine = _engine(self._url)
        try:
            self._open(create, read_only)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def read(self) -> AbstractContextManager[Connection]:
        """A consistent snapshot."""
        return self._transaction(_BEGIN_READ)

    def write(self) -> AbstractContextManager[Connection]:
        """The only writer, until it commits or its process dies."""
        return self._transaction(_BEGIN_WRITE)

    @contextmanager
    def _transaction(self, begin: Mapping[str, tuple[str, ...]]) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                for statement in begin[connection.dialect.name]:
                    connection.exec_driver_sql(statement)
                yield connection
        except DBAPIError as error:
            raise self._explained(error) from None  # the driver's error may hold the password

    def _explained(self, error: DBAPIError) -> Exception:
        cause = str(error.orig).strip().partition("\n")[0].rstrip(".")
        lasting = _WILL_NOT_PASS.search(cause)
        for password in (self._url.password, *self._url.normalized_query.get("password", ())):
            cause = cause.replace(password, "***") if password else cause
        if self._file and _DAMAGED.search(cause):
            return self._file.damaged(cause)
        if lasting:
            return InputError(f"Cannot use the ledger {self.name}: {cause}.")
        return Inconclusive(
            Reason.LEDGER_UNAVAILABLE, f"The ledger {self.name} is unavailable: {cause}."
        )

    def _open(self, create: bool, read_only: bool) -> None:
        existed = self._file is not None and self._file.has_held_a_ledger
        revision = self._revision()
        if revision is None and self._file and existed:
            raise self._file.lost()
        if revision is None and not create:
            raise InputError(f"There is no ledger at {self.name}. Check --project-dir or --ledger.")
        if read_only:
            if revision is None:
                self._engine = create_engine("sqlite://", poolclass=StaticPool)
                metadata.create_all(self._engine)
            return
        if self._file:
            self._file.create()
        if revision != REVISION:
            from certification_pipeline.ledger.migrations import upgrade

            with _MIGRATING, self.write() as connection:
                upgrade(connection)
        if self._file and not existed:
            self._file.mark()

    def _revision(self) -> str | None:
        if self._file and not os.path.lexists(self._file.path):
            return None  # connecting would make the file
        with self.read() as connection:
            if self._file:
                self._file.check(connection)
            if not inspect(connection).has_table(VERSION_TABLE):
                return None
            revision: str | None = connection.scalar(text(f"SELECT * FROM {VERSION_TABLE}"))
        if revision not in READABLE_REVISIONS:
            raise InputError(
                f"The ledger {self.name} was written by a later release (schema {revision}). "
                "Upgrade certification-pipeline."
            )
        return revision


def _postgres_url(typed: str) -> URL:
    # No message repeats what was typed, since a URL that does not parse cannot be masked.
    try:
        url = make_url(typed.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"--ledger is not a URL such as {_EXAMPLES}.") from None
    if (backend := url.get_backend_name()) not in ("postgresql", "postgres"):
        raise InputError(f"The ledger cannot run on {backend}. Use {_EXAMPLES}.")
    if "@" in f"{url.host}{url.database}":
        raise InputError("The ledger's URL has more than one @. In a password, write it as %40.")
    return url.set(drivername="postgresql")


def _engine(url: URL) -> Engine:
    if url.drivername == "sqlite":
        return create_engine(url, creator=partial(connect, str(url.database), WAIT_SECONDS))
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
    try:
        return create_engine(url, pool_pre_ping=True, connect_args={"client_encoding": "utf8"})
    except ImportError as error:
        raise InputError(
            "A PostgreSQL ledger needs its driver: pip install 'certification-pipeline[postgres]'."
        ) from error
