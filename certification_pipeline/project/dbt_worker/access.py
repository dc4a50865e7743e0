"""What Jinja sees of the warehouse while one node compiles."""

import re
import runpy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar
from unittest.mock import patch

import sqlparse
from dbt.config.profile import Profile
from dbt_common.exceptions import CompilationError

T = TypeVar("T")

_COMMENTS = re.compile(r"/\*.*?\*/|(--|#)[^\n]*", re.DOTALL)
_READS = re.compile(r"[\s(]*(select|with|from|values|describe|show|summarize|;|$)", re.IGNORECASE)
# dbt says these of a unit test's fixture once it has read an input's columns, and no rows.
_OF_A_FIXTURE = re.compile(
    "in unit test fixture for|depends on a node named|Not able to get columns for unit test"
)


class Failure(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def credentials_of(output: dict[str, Any]) -> Any:
    settings = {key: value for key, value in output.items() if key not in ("threads", "guard")}
    return Profile._credentials_from_profile(deepcopy(settings), "the project's", "production")


class Access(ExitStack):
    """Answers for the relations whose columns are given, and connects only for the rest."""

    def __init__(
        self,
        adapter: Any,
        connection: dict[str, Any] | None,
        columns: list[tuple[list[str], list[tuple[str, str]]]],
    ) -> None:
        super().__init__()
        self._adapter = adapter
        self._connection = connection
        self._given = {_key(*parts): (parts, listed) for parts, listed in columns}
        self._inspected: set[tuple[str, ...]] = set()
        self._queried = False
        self._may_only_read = False
        self._failed_sql: str | None = None
        self._intercept(adapter, "get_relation", self._get_relation)
        self._intercept(adapter, "get_columns_in_relation", self._get_columns)
        self._intercept(adapter, "get_pseudocolumns_for_relation", self._get_pseudocolumns)
        self._intercept(adapter.connections, "execute", self._execute)
        self._intercept(adapter.connections, "add_query", self._execute)

    def report(self) -> dict[str, Any]:
        return {
            "queried": self._queried,
            "inspected": [self._given[key][0] for key in self._inspected],
        }

    def knows(self, relation: Any) -> bool:
        return _key_of(relation) in self._given

    def attempt(self, render: Callable[[], T], *, connect: bool = True, hook: bool = False) -> T:
        """First with no connection, since what fails then can only have failed in its own code."""
        self._may_only_read = hook
        try:
            return render()
        except Exception as error:
            if "connection never acquired" not in str(error):
                own = isinstance(error, CompilationError)
                raise Failure("own_code" if own else "not_compiled", str(error)) from error
        if not (connect and self._connection):
            raise Failure("needs_connection", "it queries the warehouse to compile")
        self._queried, self._failed_sql = True, None
        try:
            with self._connected(self._connection):
                return render()
        except Exception as error:
            if self._failed_sql is not None and not _only_reads(self._failed_sql):
                raise Failure("writes", str(error)) from error
            own = bool(_OF_A_FIXTURE.search(str(error)))
            raise Failure("own_code" if own else "warehouse", str(error)) from error

    @contextmanager
    def _connected(self, output: dict[str, Any]) -> Iterator[None]:
        adapter, connections = self._adapter, self._adapter.connections
        if guard := output.get("guard"):  # the warehouse's own, which holds queries to its cap
            runpy.run_path(guard["script"])["install"](**guard["arguments"])
        try:
            with (
                patch.object(adapter.config, "credentials", credentials_of(output)),
                adapter.connection_named("certify"),
            ):
                # dbt-bigquery read the profile's own time limit once and for all, while parsing.
                timeout = output.get("job_execution_timeout_seconds")
                connections.get_thread_connection()._bq_model_timeout = timeout
                yield
        finally:
            adapter.cleanup_connections()
            adapter.cache.clear()
            if adapter.type() == "duckdb":  # which would keep its file locked
                connections.close_all_connections()

    def _intercept(self, owner: Any, method: str, wrapper: Callable[..., Any]) -> None:
        if original := getattr(owner, method, None):
            self.enter_context(patch.object(owner, method, partial(wrapper, original)))

    def _get_relation(self, ask: Any, database: str, schema: str, identifier: str) -> Any:
        if (key := _key(database, schema, identifier)) not in self._given:
            return ask(database, schema, identifier)
        self._inspected.add(key)
        return self._adapter.Relation.create(database, schema, identifier, type="table")

    def _get_columns(self, ask: Any, relation: Any) -> Any:
        if (key := _key_of(relation)) not in self._given:
            return ask(relation)
        self._inspected.add(key)
        return [self._adapter.Column(name, data_type) for name, data_type in self._given[key][1]]

    def _get_pseudocolumns(self, ask: Any, relation: Any) -> Any:
        return [] if self.knows(relation) else ask(relation)

    def _execute(self, run: Any, sql: str, *arguments: Any, **options: Any) -> Any:
        if self._may_only_read and not _only_reads(sql):
            raise RuntimeError("It runs a statement while it is rendered.")
        try:
            return run(sql, *arguments, **options)
        except Exception:
            self._failed_sql = sql
            raise


def _only_reads(sql: str) -> bool:
    return all(_READS.match(_COMMENTS.sub(" ", statement)) for statement in sqlparse.split(sql))


def _key(*parts: str | None) -> tuple[str, ...]:
    return tuple(str(part or "").lower() for part in parts)


def _key_of(relation: Any) -> tuple[str, ...]:
    return _key(*(getattr(relation, part, None) for part in ("database", "schema", "identifier")))
