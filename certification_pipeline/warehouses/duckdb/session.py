"""One assignment's queries."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime

from sqlglot import exp
from sqlglot.errors import SqlglotError

from certification_pipeline import logs
from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.nodes import Column, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Script
from certification_pipeline.warehouses.base import (
    Answers,
    Fault,
    Field,
    Plan,
    QueryError,
    Receipt,
    Table,
    building,
)
from certification_pipeline.warehouses.contracts import require_foreign_keys
from certification_pipeline.warehouses.duckdb import ddl, faults
from certification_pipeline.warehouses.duckdb.connection import Connection, Row
from certification_pipeline.warehouses.duckdb.profile import Profile, not_a_file
from certification_pipeline.warehouses.duckdb.setup import can_set_up, setup_of
from certification_pipeline.warehouses.duckdb.spelling import DIALECT, quoted, string
from certification_pipeline.warehouses.guards import require_safe

# What Python is given for `-infinity` and `infinity`.
_INFINITIES = (date.min, date.max, datetime.min, datetime.max)  # noqa: DTZ901


class DuckDBSession:
    def __init__(self, connection: Connection, profile: Profile) -> None:
        self._connection = connection
        self._profile = profile
        self._scripts: list[Script] = []
        self._empty: list[Table] = []
        """The tables that exist, with no rows, for `describe`."""

    def columns(self, relation: Relation) -> tuple[Field, ...] | None:
        if relation.database and not self._profile.opens(relation.database):
            raise not_a_file(f"The database `{relation.database}`, which holds {relation},")
        try:
            return self._connection.fields(f"FROM {quoted(*relation.parts)}")
        except QueryError as error:
            if not self._is_listed("view", relation):
                return None
            cause = str(error).partition("\n")[0]
            reason = f"The production view {relation} no longer works: {cause}"
            raise Inconclusive(Reason.BROKEN_VIEW, reason) from None

    def has_function(self, relation: Relation) -> bool:
        return self._is_listed("function", relation)

    def built_at(self, relation: Relation) -> None:
        """DuckDB keeps no such time."""

    def as_of(self, relation: Relation, time: datetime) -> None:
        """Nor a table's past."""

    def describe(self, table: Table, after: Sequence[Table] = ()) -> tuple[Field, ...]:
        self._keep_empty(after)
        with self._set_up(table):
            return self._connection.fields(table.sql)

    def faults(
        self, table: Table, fields: Sequence[Field], macros: Collection[str] = ()
    ) -> tuple[Fault, ...]:
        with self._set_up(table):  # a constraint may call the setup's macro
            return tuple(faults.find(table, fields, macros, self._connection))

    def describe_contract(self, contract: Sequence[Column]) -> tuple[Field, ...]:
        nulls = (f"CAST(NULL AS {c.data_type}) AS {quoted(c.name)}" for c in contract)
        return self._connection.fields(f"SELECT {', '.join(nulls)}")

    def newest(self, sql: str) -> date | datetime | int | None:
        [value] = self._connection.query(sql)[0].values()
        # A time that Python cannot hold comes as text.
        return value if isinstance(value, date | int) and value not in _INFINITIES else None

    def run(self, plan: Plan) -> Answers:
        self._keep_empty(())
        dropped = plan.tables
        try:
            for table in plan.tables:
                with logs.step(f"Building {table.name}"):
                    self._build(table)
            dropped = () if plan.keep else dropped
            with logs.step("Running the probes"):
                return {p: p.answer(self._connection.query, self._as_text) for p in plan.probes}
        finally:
            with suppress(Inconclusive):  # the session is over, and takes its tables with it
                for table in dropped:
                    self._connection.drop(table.name)

    def preview(self, plan: Plan) -> None:
        self._scripts.append(plan.script(ddl.build))

    def receipt(self) -> Receipt:
        return Receipt(scripts=tuple(self._scripts))

    def _build(self, table: Table) -> None:
        with self._set_up(table):
            for statement in ddl.build(table):
                self._connection.execute(statement)
            require_foreign_keys(table, DIALECT, self._keys_of, self._connection.query)
            for edit in table.edits:
                with building(table, "edit", edit):
                    self._connection.execute(edit)

    def _keep_empty(self, tables: Sequence[Table]) -> None:
        """Those that the last call made are kept, up to the first that differs."""
        while self._empty != list(tables[: len(self._empty)]):
            self._connection.drop(self._empty.pop().name)
        for table in tables[len(self._empty) :]:
            with self._set_up(table):
                self._connection.execute(ddl.create(replace(table, constraints=())))
            self._empty.append(table)

    @contextmanager
    def _set_up(self, table: Table) -> Iterator[None]:
        """Runs the table's setup, and takes it back afterwards."""
        require_safe(table, DIALECT, can_set_up)
        undo = []
        try:
            for statement in table.setup:
                setup = setup_of(statement, self._profile.settings)
                # A view is read on other connections, where only what was stored remains.
                if setup and setup.run and not (table.is_view and setup.undo):
                    with building(table, "setup", statement):
                        self._connection.execute(setup.run)
                    undo.append(setup.undo)
            with building(table, "query"):
                yield
        finally:
            with suppress(Inconclusive):
                for statement in filter(None, reversed(undo)):
                    self._connection.execute(statement)

    def _as_text(self, sql: str) -> list[Row]:
        return self._connection.query(f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (\n{sql}\n)")

    def _keys_of(self, name: str) -> list[tuple[bool, list[str]]]:
        try:
            table = exp.to_table(name, dialect=DIALECT)
        except SqlglotError:
            return []
        keys = self._connection.query(
            "SELECT constraint_type AS type, constraint_column_names AS names"
            " FROM duckdb_constraints() WHERE type IN ('PRIMARY KEY', 'UNIQUE')"
            f" AND lower(table_name) = lower({string(table.name)})"
            f" AND lower({string(table.db)}) IN ('', lower(schema_name))"
        )
        return [(key["type"] == "PRIMARY KEY", key["names"]) for key in keys]

    def _is_listed(self, kind: str, relation: Relation) -> bool:
        names = {
            "database_name": relation.database,
            "schema_name": relation.schema or "main",
            f"{kind}_name": relation.identifier,
        }
        same = (f"lower({key}) = lower({string(name)})" for key, name in names.items() if name)
        return bool(
            self._connection.query(f"SELECT 1 FROM duckdb_{kind}s() WHERE {' AND '.join(same)}")
        )
