"""What all sessions of a run share: one open copy of production, and the means to stop."""

import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from certification_pipeline import logs
from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.scratch import scratch_folder
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Assignment, Receipt
from certification_pipeline.warehouses.duckdb import setup
from certification_pipeline.warehouses.duckdb.connection import Connection, open_database
from certification_pipeline.warehouses.duckdb.copying import copy_at_rest
from certification_pipeline.warehouses.duckdb.profile import Profile, is_file, not_a_file
from certification_pipeline.warehouses.duckdb.session import DuckDBSession
from certification_pipeline.warehouses.duckdb.spelling import DIALECT


class DuckDB:
    dialect = DIALECT
    bills = False
    concurrency = 1  # one query already uses every core
    hooks_share_session = True
    can_set_up = staticmethod(setup.can_set_up)

    def __init__(self, target: Target, policy: SandboxPolicy) -> None:
        self._production = Profile.of(target)
        self._policy = policy
        self._cancelled = threading.Event()
        self._cleanup = ExitStack()
        self._is_copied = False
        self._one_at_a_time = threading.RLock()  # each session has the whole memory limit
        self._open: dict[int, duckdb.DuckDBPyConnection] = {}
        """At most one, by its memory limit. Opening it costs more than a small model's tests."""

    @property
    def database(self) -> str:
        profile = self._production
        path = profile.attached.get(profile.names.get("database", ""), profile.path)
        return str(Path(path).resolve()) if is_file(path) else path.partition("?")[0]

    def compile_output(self, assignment: Assignment) -> dict[str, Any]:
        return self._copy.dbt_output(self._policy.memory_limit_mb)

    def compile_receipt(self, assignment: Assignment) -> Receipt:
        return Receipt()

    def authorize(self, relations: Collection[Relation]) -> None:
        self._take_copy()
        with self._connection(self._policy):
            pass
        if (wanted := self._production.names.get("database")) and not self._copy.opens(wanted):
            raise not_a_file(f"The database `{wanted}`")

    @contextmanager
    def session(self, assignment: Assignment) -> Iterator[DuckDBSession]:
        if not self._is_copied:
            self._take_copy()
        with self._connection(assignment.policy) as connection:
            yield DuckDBSession(connection, self._copy)

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self._close_database()
        self._cleanup.close()

    @cached_property
    def _copy(self) -> Profile:
        return self._production.moved_to(self._cleanup.enter_context(scratch_folder()))

    def _take_copy(self) -> None:
        self._is_copied = False
        self._close_database()
        self._production.require_files()
        for name, path in self._production.databases.items():
            if is_file(path):
                with logs.step(f"Copying {path}"):
                    copy = Path(self._copy.databases[name])
                    copy_at_rest(Path(path).resolve(), copy, self._cancelled)
        self._is_copied = True

    @contextmanager
    def _connection(self, policy: SandboxPolicy) -> Iterator[Connection]:
        with self._one_at_a_time:
            connection = self._connect(policy)
            try:
                yield connection
            finally:
                connection.close()
                if connection.left_a_trace:
                    self._close_database()

    def _close_database(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _connect(self, policy: SandboxPolicy) -> Connection:
        try:
            if (limit := policy.memory_limit_mb) not in self._open:
                self._close_database()
                self._open[limit] = open_database(self._copy, limit)
            return Connection(self._open[limit], self._copy, policy, self._cancelled)
        except duckdb.Error as error:
            self._close_database()
            cause = str(error)
            for name, copy in self._copy.databases.items():
                cause = cause.replace(copy, self._production.databases[name])
            reason = f"DuckDB cannot open {self._production.path}: {cause}"
            raise Inconclusive(Reason.DATABASE_UNREADABLE, reason) from error
