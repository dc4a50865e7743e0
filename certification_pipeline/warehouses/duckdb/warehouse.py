"""What all sessions of a run share: the profile and the means to stop."""

import re
import threading
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Assignment
from certification_pipeline.warehouses.duckdb import setup
from certification_pipeline.warehouses.duckdb.connection import Connection
from certification_pipeline.warehouses.duckdb.profile import Profile, is_file, not_a_file
from certification_pipeline.warehouses.duckdb.session import DuckDBSession
from certification_pipeline.warehouses.duckdb.text import DIALECT


class DuckDB:
    dialect = DIALECT
    bills = False
    concurrency = 1  # one query already uses every core
    hooks_share_session = True
    enforced_constraints = ("not_null", "unique", "primary_key")
    can_set_up = staticmethod(setup.can_set_up)

    def __init__(self, target: Target, policy: SandboxPolicy) -> None:
        self._profile = Profile.of(target)
        self._policy = policy
        self._cancelled = threading.Event()

    @property
    def database(self) -> str:
        profile = self._profile
        path = profile.attached.get(profile.names.get("database", ""), profile.path)
        return str(Path(path).resolve()) if is_file(path) else path.partition("?")[0]

    def compile_output(self) -> dict[str, Any]:
        return self._profile.dbt_output(self._policy.memory_limit_mb)

    def authorize(self, relations: Collection[Relation]) -> None:
        self._connect(self._policy).close()
        if (wanted := self._profile.names.get("database")) and not self._profile.opens(wanted):
            raise not_a_file(f"The database `{wanted}`")

    @contextmanager
    def session(self, assignment: Assignment) -> Iterator[DuckDBSession]:
        with closing(self._connect(assignment.policy)) as connection:
            yield DuckDBSession(connection, self._profile)

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        pass

    def _connect(self, policy: SandboxPolicy) -> Connection:
        self._profile.require_files()
        try:
            return Connection(self._profile, policy, self._cancelled)
        except duckdb.Error as error:
            raise _cannot_open(error, self._profile.path) from error


def _cannot_open(error: duckdb.Error, path: str) -> Inconclusive:
    if isinstance(error, duckdb.ConnectionException) or re.search(r"\block\b", str(error)):
        holder = re.search(r"\(PID \d+\)", str(error))
        return Inconclusive(
            Reason.DATABASE_LOCKED,
            f"Another program{f' {holder[0]}' if holder else ''} has {path}, or a database attached"
            " to it, open for writing. Let it finish or close it, and run again.",
        )
    return Inconclusive(Reason.DATABASE_UNREADABLE, f"DuckDB cannot open {path}: {error}")
