"""The sandbox on DuckDB: read-only, reaching no file, and under time and memory limits."""

import re
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

import duckdb
from sqlglot import exp

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Column, Relation
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Script
from certification_pipeline.warehouses.base import (
    CANDIDATE,
    FLAGGED,
    Answer,
    Answers,
    Assignment,
    Field,
    Plan,
    Probe,
    QueryError,
    Receipt,
)
from certification_pipeline.warehouses.duckdb_profile import IN_MEMORY, Profile, is_file

# A PIVOT with no list of values is one query that DuckDB runs in several steps.
_QUERY_TYPES = (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)
_BEFORE_ANY_ROW = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_NOT_THE_QUERYS_FAULT = (duckdb.IOException, duckdb.InternalException, duckdb.FatalException)
_INTERRUPT_EVERY_SECONDS = 0.1


class DuckDB:
    dialect = "duckdb"
    bills = False
    concurrency = 1  # one query already uses every core
    enforced_constraints = ("not_null", "unique", "primary_key")

    def __init__(self, target: Target, policy: SandboxPolicy) -> None:
        self._profile = Profile.of(target)
        self._policy = policy
        self._open: list[DuckDBSession] = []

    def compile_output(self) -> dict[str, Any]:
        return self._profile.dbt_output(self._policy.memory_limit_mb)

    def authorize(self, relations: Collection[Relation]) -> None:
        self._connect(self._policy).close()
        reachable = {name.lower() for name in self._profile.databases}
        wanted = self._profile.names.get("database", "").lower()
        if wanted and wanted not in reachable:
            raise _not_a_file(f"The database `{wanted}`")

    @contextmanager
    def session(self, assignment: Assignment) -> Iterator["DuckDBSession"]:
        with (
            closing(self._connect(assignment.policy)) as connection,
            closing(DuckDBSession(connection, assignment, self._profile.databases)) as session,
        ):
            self._open.append(session)
            try:
                yield session
            finally:
                self._open.remove(session)

    def cancel(self) -> None:
        for session in list(self._open):
            session.stop(Inconclusive(Reason.CANCELLED, "The run was cancelled."))

    def _connect(self, policy: SandboxPolicy) -> duckdb.DuckDBPyConnection:
        profile = self._profile
        _require_files(profile)
        connection = None
        try:
            connection = duckdb.connect(profile.path, config=profile.config(policy.memory_limit_mb))
            for name, path in profile.attached.items():
                connection.execute(f"ATTACH {_string(path)} AS {_quoted(name)} (READ_ONLY)")
            for key, value in profile.settings.items():
                connection.execute(f"SET {key} = {_string(value)}")
        except duckdb.Error as error:
            if connection:
                connection.close()
            raise _cannot_open(error, profile.path) from error
        return connection


class DuckDBSession:
    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        assignment: Assignment,
        databases: Collection[str],
    ) -> None:
        self._connection = connection
        self._policy = assignment.policy
        self._functions = assignment.functions
        self._undeclared = list(assignment.functions)
        self._databases = {name.lower() for name in databases}
        self._scripts: list[Script] = []
        self._stopped: Inconclusive | None = None
        self._over = threading.Event()
        self._closed = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()

    def columns(self, relation: Relation) -> tuple[Field, ...] | None:
        if relation.database and relation.database.lower() not in self._databases:
            raise _not_a_file(f"The database `{relation.database}`, which holds {relation},")
        try:
            return self._fields(f"FROM {'.'.join(map(_quoted, relation.parts))}")
        except QueryError as error:
            where = f"{_string(relation.schema or 'main')}, {_string(relation.identifier)}".lower()
            view = f"FROM duckdb_views() WHERE (lower(schema_name), lower(view_name)) = ({where})"
            if not self._rows(view):
                return None
            cause = str(error).partition("\n")[0]
            reason = f"The production view {relation} no longer works: {cause}"
            raise Inconclusive(Reason.BROKEN_VIEW, reason) from None

    def describe(self, sql: str) -> tuple[Field, ...]:
        while self._undeclared:
            self._execute(self._undeclared.pop(0), (duckdb.StatementType.CREATE,))
        return self._fields(sql)

    def describe_contract(self, contract: Sequence[Column]) -> tuple[Field, ...]:
        nulls = (
            f"CAST(NULL AS {column.data_type}) AS {_quoted(column.name)}" for column in contract
        )
        return self._fields(f"SELECT {', '.join(nulls)}")

    def newest(self, sql: str) -> date | datetime | int | None:
        value: date | datetime | int | None = self._execute(sql)[1][0][0]
        return value

    def run(self, plan: Plan) -> Answers:
        self._require_one(plan.candidate, _QUERY_TYPES)
        self._execute(_create(plan), (duckdb.StatementType.CREATE, duckdb.StatementType.MULTI))
        return {probe: self._answer(probe) for probe in plan.probes}

    def preview(self, plan: Plan) -> None:
        statements = [*self._functions, _create(plan), *(probe.sql for probe in plan.probes)]
        self._scripts.append(Script(sql=";\n\n".join(statements) + ";"))

    def receipt(self) -> Receipt:
        return Receipt(scripts=tuple(self._scripts))

    def stop(self, why: Inconclusive) -> None:
        self._stopped = why
        self._over.set()

    def close(self) -> None:
        self._closed.set()
        self._over.set()
        self._watchdog.join()

    def _watch(self) -> None:
        seconds = self._policy.timeout_seconds
        if not self._over.wait(seconds):
            self._stopped = Inconclusive(
                Reason.TIMEOUT,
                f"The model's queries were stopped after {seconds} s. Make them cheaper, or raise"
                " `sandbox.timeout_seconds`.",
            )
        while not self._closed.is_set():  # an interrupt between two queries is lost
            self._connection.interrupt()
            self._closed.wait(_INTERRUPT_EVERY_SECONDS)

    def _answer(self, probe: Probe) -> Answer | QueryError | Inconclusive:
        try:
            rows = self._rows(probe.sql)
        except (QueryError, Inconclusive) as trouble:
            return trouble
        if len(rows) != 1:
            return QueryError(f"It returned {len(rows)} rows in place of one.", saw_data=False)
        if probe.sample and rows[0].get(FLAGGED):
            with suppress(QueryError, Inconclusive):  # the verdict stands without its sample
                as_text = f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (\n{probe.sample}\n)"
                return Answer(rows[0], self._rows(as_text))
        return Answer(rows[0])

    def _rows(self, sql: str) -> list[dict[str, Any]]:
        names, rows = self._execute(sql)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def _fields(self, sql: str) -> tuple[Field, ...]:
        self._require_one(sql, _QUERY_TYPES)
        _, rows = self._execute(f"DESCRIBE {sql}")
        return tuple(Field(name, data_type) for name, data_type, *_ in rows)

    def _require_one(self, sql: str, types: Collection[duckdb.StatementType]) -> None:
        with self._errors_translated():
            statements = self._connection.extract_statements(sql)
        if len(statements) != 1 or statements[0].type not in types:
            raise QueryError("It is not a single query.", saw_data=False)

    def _execute(
        self, sql: str, types: Collection[duckdb.StatementType] = _QUERY_TYPES
    ) -> tuple[list[str], list[tuple[Any, ...]]]:
        self._require_one(sql, types)
        with self._errors_translated():
            cursor = self._connection.execute(sql)
            return [column[0] for column in cursor.description], cursor.fetchall()

    @contextmanager
    def _errors_translated(self) -> Iterator[None]:
        if self._stopped:
            raise self._stopped
        try:
            yield
        except duckdb.Error as error:
            # Not chained: the original may quote a value.
            raise self._stopped or _translated(error, self._policy) from None


def _create(plan: Plan) -> str:
    casts = (
        f"CAST({_quoted(column.name)} AS {column.data_type}) AS {_quoted(column.name)}"
        for column in plan.contract
    )
    return (
        f"CREATE OR REPLACE TEMP TABLE {CANDIDATE} AS\n"
        f"SELECT {', '.join(casts) or '*'} FROM (\n{plan.candidate}\n)"
    )


def _translated(error: duckdb.Error, policy: SandboxPolicy) -> QueryError | Inconclusive:
    message, *after = re.split(r"\n\nLINE (\d+):", str(error), maxsplit=1)
    if isinstance(error, duckdb.OutOfMemoryException):
        return Inconclusive(
            Reason.MEMORY_LIMIT,
            f"DuckDB needed more than {policy.memory_limit_mb} MiB. Make the query smaller, or"
            " raise `sandbox.memory_limit_mb`.",
        )
    if isinstance(error, duckdb.PermissionException) or _needs_extension(error):
        return Inconclusive(
            Reason.EXTERNAL_ACCESS,
            "The query needs a file, a URL or an extension, and the sandbox reaches only the"
            " database's own tables. Load that data into a table upstream.",
        )
    if isinstance(error, _NOT_THE_QUERYS_FAULT):
        return Inconclusive(Reason.WAREHOUSE_ERROR, f"DuckDB failed with {type(error).__name__}.")
    saw_data = not isinstance(error, _BEFORE_ANY_ROW)
    return QueryError(message.strip(), saw_data=saw_data, line=int(after[0]) if after else None)


def _needs_extension(error: duckdb.Error) -> bool:
    return bool(re.search(r"exists in the \w+ extension|requires the extension", str(error)))


def _require_files(profile: Profile) -> None:
    if profile.path == IN_MEMORY and not profile.attached:
        raise Inconclusive(
            Reason.DATABASE_MISSING,
            "The target's DuckDB is in memory, so it holds no production. Give it a `path`.",
        )
    for path in set(profile.databases.values()) - {IN_MEMORY}:
        if not is_file(path):
            raise _not_a_file("The target's database")  # its address may hold a token
        if not Path(path).is_file():
            raise Inconclusive(
                Reason.DATABASE_MISSING,
                f"There is no database at {path}. Build production with `dbt run`, or correct the"
                " profile's `path`.",
            )


def _not_a_file(what: str) -> Inconclusive:
    return Inconclusive(
        Reason.EXTERNAL_ACCESS,
        f"{what} is not a local DuckDB file that the profile names. The sandbox opens no other.",
    )


def _cannot_open(error: duckdb.Error, path: str) -> Inconclusive:
    if isinstance(error, duckdb.ConnectionException) or re.search(r"\block\b", str(error)):
        holder = re.search(r"\(PID \d+\)", str(error))
        return Inconclusive(
            Reason.DATABASE_LOCKED,
            f"Another program{f' {holder[0]}' if holder else ''} has {path}, or a database attached"
            " to it, open for writing. Let it finish or close it, and run again.",
        )
    return Inconclusive(Reason.DATABASE_UNREADABLE, f"DuckDB cannot open {path}: {error}")


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def _string(text: str) -> str:
    return exp.Literal.string(text).sql("duckdb")
