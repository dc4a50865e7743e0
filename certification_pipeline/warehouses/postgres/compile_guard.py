"""Holds each query that dbt runs while it compiles to one statement that only reads.

It is run in dbt's process, which may be another Python, and imports nothing from this package.
"""

import time
from functools import partial
from importlib import import_module
from typing import Any

# psycopg2 sends text that may hold several statements, COMMIT among them. The server opens a
# cursor only for exactly one, and only if that returns rows.
_AS_A_CURSOR = """\
SET TRANSACTION READ ONLY; {settings}; SELECT set_config('certify.query', %s, true);
DO $$ DECLARE found_rows refcursor := 'certify__rows';
BEGIN OPEN found_rows NO SCROLL FOR EXECUTE current_setting('certify.query'); END $$;
FETCH ALL FROM certify__rows"""
_LOCK_NOT_AVAILABLE = "55P03"
_POLL_SECONDS = 0.2
_MOST_DIGITS = 1000


def refusal(sql: str) -> str | None:
    """Of text that the server's own guards would not stop."""
    if "\0" in sql:  # where libpq would cut it short
        return "It holds a NUL character."
    if "transaction_read_only" in sql.lower():  # which a query can reset, before version 16
        return "It names `transaction_read_only`, and the sandbox stays read-only."
    return None


def install(settings: str, lock_seconds: float) -> None:
    psycopg2: Any = import_module("psycopg2")
    script = _AS_A_CURSOR.format(settings=settings.replace("%", "%%"))

    class Guarded(psycopg2.extensions.cursor):  # type: ignore[misc]
        def execute(self, query: str, bindings: Any = None) -> None:
            text = self.mogrify(query, bindings).decode()
            if why := refusal(text):
                raise RuntimeError(why)
            give_up = time.monotonic() + lock_seconds
            while True:
                try:
                    super().execute(script, [text])
                    return
                except psycopg2.OperationalError as error:
                    if error.pgcode != _LOCK_NOT_AVAILABLE or time.monotonic() > give_up:
                        raise
                finally:
                    if not self.connection.closed:
                        self.connection.rollback()  # the rows are here, so free the locks
                time.sleep(_POLL_SECONDS)

    unguarded = getattr(psycopg2.connect, "func", psycopg2.connect)
    psycopg2.connect = partial(unguarded, cursor_factory=Guarded, client_encoding="utf8")
    import_module("dbt.adapters.postgres").PostgresAdapter.get_columns_in_query = _columns_in_query


def _columns_in_query(adapter: Any, sql: str) -> list[Any]:
    """What dbt's unit tests learn from a temp table, which a read-only transaction cannot make."""
    columns = []
    for name, oid, _, _, precision, scale, _ in adapter.connections.add_query(sql)[1].description:
        [data_type] = adapter.connections.add_query(f"SELECT format_type({oid}, -1)")[1].fetchone()
        digits = (precision, scale) if 0 < (precision or 0) <= _MOST_DIGITS else (None, None)
        columns.append(adapter.Column(name, data_type, None, *digits))
    return columns
