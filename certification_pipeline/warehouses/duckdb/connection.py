"""A sealed connection, whose statements stop at a time limit, on a cancel and on Ctrl-C."""

import logging
import re
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

import duckdb
from duckdb import StatementType

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import BrokenConstraint, Field, QueryError, timed_out
from certification_pipeline.warehouses.duckdb.profile import Profile
from certification_pipeline.warehouses.duckdb.spelling import quoted, string

log = logging.getLogger(__name__)

Row = dict[str, Any]

# A PIVOT with no list of values is one query that DuckDB runs in several steps.
_QUERIES = (StatementType.SELECT, StatementType.MULTI)
_LEAVE_NO_TRACE = (*_QUERIES, StatementType.CREATE, StatementType.INSERT, StatementType.DROP)
_BEFORE_ANY_ROW = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_NOT_THE_QUERYS_FAULT = (duckdb.IOException, duckdb.InternalException, duckdb.FatalException)
_POLL_SECONDS = 0.1


def open_database(profile: Profile, memory_limit_mb: int) -> duckdb.DuckDBPyConnection:
    """It is sealed by its first `Connection`."""
    database = duckdb.connect(profile.path, config=profile.config(memory_limit_mb))
    with ExitStack() as on_error:
        on_error.callback(database.close)
        for name, path in profile.attached.items():
            database.execute(f"ATTACH {string(path)} AS {quoted(name)} (READ_ONLY)")
        on_error.pop_all()
    return database


class Connection:
    """Its temp tables, macros and variables are its own."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        profile: Profile,
        policy: SandboxPolicy,
        cancelled: threading.Event,
    ) -> None:
        self._policy = policy
        self._cancelled = cancelled
        self._deadline = time.monotonic() + policy.timeout_seconds
        self._duckdb = database.cursor()
        for key, value in profile.settings.items():
            self._duckdb.execute(f"SET {key} = {string(value)}")
        # In the main thread, DuckDB would turn Ctrl-C into an error of the query.
        self._worker = ThreadPoolExecutor(1)
        self.left_a_trace = False
        """Whether the database's next connection could be affected, as by a global setting."""

    def query(self, sql: str) -> list[Row]:
        return self.execute(sql, _QUERIES)

    def fields(self, sql: str) -> tuple[Field, ...]:
        rows = self.query(f"DESCRIBE FROM ({sql}\n)")
        return tuple(Field(row["column_name"], row["column_type"]) for row in rows)

    def drop(self, table: str) -> None:
        self.execute(f"DROP TABLE IF EXISTS temp.main.{quoted(table)}")

    def execute(self, sql: str, types: Collection[StatementType] | None = None) -> list[Row]:
        """Exactly one statement."""
        self._raise_if_stopped()
        log.debug("%s", sql)
        running = self._worker.submit(self._fetch, sql, types)
        try:
            while not wait([running], _POLL_SECONDS).done:
                self._raise_if_stopped()
        finally:
            while not running.done():  # an interrupt before the query has started is lost
                self._duckdb.interrupt()
                wait([running], _POLL_SECONDS)
        try:
            return running.result()
        except duckdb.Error as error:
            raise self._translated(error) from None  # the original may quote a value

    def close(self) -> None:
        self._worker.shutdown()
        self._duckdb.close()

    def _fetch(self, sql: str, types: Collection[StatementType] | None) -> list[Row]:
        statements = self._duckdb.extract_statements(sql)
        if len(statements) != 1 or (types and statements[0].type not in types):
            raise QueryError("It is not a single query.", saw_data=False)
        self.left_a_trace |= statements[0].type not in _LEAVE_NO_TRACE
        cursor = self._duckdb.execute(statements[0])
        names = [column[0] for column in cursor.description or ()]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def _raise_if_stopped(self) -> None:
        if self._cancelled.is_set():
            raise Inconclusive(Reason.CANCELLED, "The run was cancelled.")
        if time.monotonic() > self._deadline:
            raise timed_out(self._policy.timeout_seconds)

    def _translated(self, error: duckdb.Error) -> QueryError | Inconclusive:
        message, *after = re.split(r"\n\nLINE (\d+):", str(error), maxsplit=1)
        if isinstance(error, duckdb.OutOfMemoryException):
            return Inconclusive(
                Reason.MEMORY_LIMIT,
                f"DuckDB needed more than {self._policy.memory_limit_mb} MiB. Make the query"
                " smaller, or raise `sandbox.memory_limit_mb`.",
            )
        needs_extension = re.search(r"exists in the \w+ extension|requires the extension", message)
        if needs_extension or isinstance(error, duckdb.PermissionException):
            return Inconclusive(
                Reason.EXTERNAL_ACCESS,
                "The query needs a file, a URL or an extension, and the sandbox reaches only the"
                " database's own tables. Load that data into a table upstream.",
            )
        if isinstance(error, _NOT_THE_QUERYS_FAULT):
            self.left_a_trace = True  # DuckDB may refuse all further work
            reason = f"DuckDB failed with {type(error).__name__}."
            return Inconclusive(Reason.WAREHOUSE_ERROR, reason)
        kind = BrokenConstraint if isinstance(error, duckdb.ConstraintException) else QueryError
        saw_data = not isinstance(error, _BEFORE_ANY_ROW)
        return kind(message.strip(), saw_data=saw_data, line=int(after[0]) if after else None)
