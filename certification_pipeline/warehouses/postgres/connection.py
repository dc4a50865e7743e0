"""One transaction that is never committed, so that all of its statements see one snapshot.

A read-only transaction cannot create a temp table, though it can fill one. So each statement has
a savepoint of its own, which is read-only unless the statement only defines something temporary.
"""

import logging
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import PREFIX, Field, QueryError, timed_out
from certification_pipeline.warehouses.postgres.compile_guard import refusal
from certification_pipeline.warehouses.postgres.errors import LOCK_NOT_AVAILABLE, LOST, ServerError
from certification_pipeline.warehouses.postgres.profile import Profile
from certification_pipeline.warehouses.postgres.watch import Watch

log = logging.getLogger(__name__)

Row = dict[str, Any]

LOCK_SECONDS = 10.0
"""How long a session waits for others' locks, in all."""
_POLL_SECONDS = 0.1

# By the type's oid. All else stays text, since Python cannot hold a date such as `infinity`.
_READERS: dict[int, Callable[[str], Any]] = {
    16: lambda text: text == "t",
    **dict.fromkeys((20, 21, 23, 26), int),
    **dict.fromkeys((700, 701), float),
    1700: Decimal,
}


class Connection:
    def __init__(
        self, profile: Profile, seconds: int, watch: Watch, cancelled: threading.Event
    ) -> None:
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._patience = LOCK_SECONDS
        self._watch = watch
        self._cancelled = cancelled
        self._name = watch.new_name()
        self._settings = profile.settings(self._name, seconds)
        self._connection = profile.connect(self._name)
        self._server = self._connection.pgconn
        self._server.nonblocking = 0
        self._type_name = cache(self._ask_type_name)
        if self._control("SELECT pg_is_in_recovery()").get_value(0, 0) == b"t":
            self.close()
            raise Inconclusive(
                Reason.READ_ONLY_SERVER,
                "The server is a hot standby, which allows no temp table, and the sandbox builds"
                " in temp tables. Point the dbt target at the primary.",
            )
        self._control(f"BEGIN ISOLATION LEVEL REPEATABLE READ, READ WRITE; {self._settings}")

    def query(self, sql: str) -> list[Row]:
        """Exactly one statement, which can write only to temp tables."""
        result = self._statement(sql)
        columns = [
            (at, _text(result.fname(at)), _READERS.get(result.ftype(at), str))
            for at in range(result.nfields)
        ]
        return [
            {
                name: None if (cell := result.get_value(row, at)) is None else read(_text(cell))
                for at, name, read in columns
            }
            for row in range(result.ntuples)
        ]

    def fields(self, sql: str) -> tuple[Field, ...]:
        result = self._statement(f"SELECT * FROM ({sql}\n) AS {PREFIX}rows LIMIT 0")
        return tuple(
            Field(_text(result.fname(at)), self._type_name(result.ftype(at), result.fmod(at)))
            for at in range(result.nfields)
        )

    def define(self, sql: str) -> None:
        """Exactly one statement that makes or drops something temporary, and runs no query."""
        self._statement(sql, is_definition=True)

    def reset(self) -> None:
        """Takes back whatever the queries so far have set."""
        self._control("RESET ALL")

    @contextmanager
    def scratch(self) -> Iterator[Callable[[], None]]:
        """What is made, set or locked inside is undone, unless the function given is called."""
        ending = ["ROLLBACK TO scratch; RELEASE scratch"]
        self._control("SAVEPOINT scratch")
        try:
            yield lambda: ending.append("RELEASE scratch")
        finally:
            with suppress(Inconclusive):  # the session is over, and takes it all along
                self._control(ending[-1])

    def close(self) -> None:
        is_running = self._server.transaction_status == TransactionStatus.ACTIVE
        self._connection.close()
        if is_running:
            self._watch.end(self._name)

    def _statement(self, sql: str, *, is_definition: bool = False) -> PGresult:
        if why := refusal(sql):
            raise QueryError(why, saw_data=False)
        log.debug("%s", sql)
        access = "" if is_definition else "; SET TRANSACTION READ ONLY"
        while True:
            self._control(f"SAVEPOINT statement; {self._settings}{access}")
            try:
                # In this protocol the server refuses a second statement.
                result = self._exchange(lambda: self._server.send_query_params(sql.encode(), None))
            except ServerError as error:
                self._control("ROLLBACK TO statement; RELEASE statement")
                if error.state != LOCK_NOT_AVAILABLE or self._patience <= 0:
                    raise error.translated(sql, reads_rows=not is_definition) from None
                self._patience -= _POLL_SECONDS
                self._cancelled.wait(_POLL_SECONDS)
            else:
                self._control("RELEASE statement")
                return result

    def _control(self, script: str) -> PGresult:
        """Statements of our own. If one fails, nothing after it could be trusted."""
        try:
            return self._exchange(lambda: self._server.send_query(script.encode()))
        except ServerError as error:
            self.close()
            trouble = error.translated(script, reads_rows=False)
            if isinstance(trouble, QueryError):
                trouble = Inconclusive(Reason.WAREHOUSE_ERROR, f"PostgreSQL says: {trouble}.")
            raise trouble from None

    def _exchange(self, send: Callable[[], None]) -> PGresult:
        """The last result. Whatever interrupts the wait for it ends the connection."""
        results = []
        try:
            self._raise_if_stopped()
            send()
            socket = select.poll()
            socket.register(self._server.socket, select.POLLIN)
            while True:
                while self._server.is_busy():
                    socket.poll(_POLL_SECONDS * 1000)
                    self._raise_if_stopped()
                    self._server.consume_input()
                if (result := self._server.get_result()) is None:
                    break
                results.append(result)
        except psycopg.OperationalError:
            self.close()
            self._raise_if_stopped()
            raise Inconclusive(*LOST) from None
        except BaseException:
            self.close()
            raise
        if failed := [each for each in results if each.status == ExecStatus.FATAL_ERROR]:
            self._raise_if_stopped()
            raise _error_of(failed[0])
        return results[-1]

    def _raise_if_stopped(self) -> None:
        if self._cancelled.is_set():
            raise Inconclusive(Reason.CANCELLED, "The run was cancelled.")
        if self._name in self._watch.gave_way:
            raise Inconclusive(
                Reason.DATABASE_LOCKED,
                "Another program, such as a dbt build, was waiting for a table that the sandbox"
                " was reading, so the sandbox gave way. Run again when it has finished.",
            )
        if time.monotonic() > self._deadline:
            raise timed_out(self._seconds)

    def _ask_type_name(self, oid: int, modifier: int) -> str:
        return str(self.query(f"SELECT format_type({oid}, {modifier}) AS name")[0]["name"])


def _error_of(result: PGresult) -> ServerError:
    def part(field: DiagnosticField) -> str:
        return _text(result.error_field(field))

    position = part(DiagnosticField.STATEMENT_POSITION)
    message = part(DiagnosticField.MESSAGE_PRIMARY)
    if position and (hint := part(DiagnosticField.MESSAGE_HINT)):
        message += f". {hint}"
    return ServerError(part(DiagnosticField.SQLSTATE) or "08", message, int(position or 0) or None)


def _text(cell: bytes | None) -> str:
    return (cell or b"").decode(errors="replace")
