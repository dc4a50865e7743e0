"""What all sessions of a run share: the profile, the permission check and the means to stop."""

import threading
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import Any

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Access
from certification_pipeline.warehouses.base import Assignment, Receipt
from certification_pipeline.warehouses.postgres import compile_guard, connection, setup
from certification_pipeline.warehouses.postgres.connection import Connection
from certification_pipeline.warehouses.postgres.permissions import require_read_only
from certification_pipeline.warehouses.postgres.profile import Profile
from certification_pipeline.warehouses.postgres.session import PostgresSession
from certification_pipeline.warehouses.postgres.spelling import DIALECT
from certification_pipeline.warehouses.postgres.watch import Watch


class PostgreSQL:
    dialect = DIALECT
    bills = False
    hooks_share_session = True
    can_set_up = staticmethod(setup.can_set_up)

    def __init__(self, target: Target, policy: SandboxPolicy) -> None:
        self.concurrency = policy.concurrency
        self._profile = Profile(target)
        self.database = f"{self._profile.database}@{self._profile.server}"
        self._policy = policy
        self._access: Access | None = None
        self._relations: Collection[Relation] = ()
        self._cancelled = threading.Event()
        self._watch = Watch(self._profile)

    def compile_output(self, assignment: Assignment) -> dict[str, Any]:
        policy, name = assignment.policy, self._watch.new_name()
        seconds = min(policy.timeout_seconds, policy.compile_timeout_seconds)
        arguments = {
            "settings": self._profile.settings(name, seconds),
            "lock_seconds": connection.LOCK_SECONDS,
        }
        guard = {"script": compile_guard.__file__, "arguments": arguments}
        return self._profile.dbt_output(name) | {"guard": guard}

    def compile_receipt(self, assignment: Assignment) -> Receipt:
        return Receipt()

    def authorize(self, relations: Collection[Relation]) -> None:
        self._access, self._relations = None, relations
        with self._connect(self._policy) as connected:
            self._access = require_read_only(connected, relations)
        self._watch.start()

    @contextmanager
    def session(self, assignment: Assignment) -> Iterator[PostgresSession]:
        if not self._access:
            raise Inconclusive(Reason.PERMISSIONS_UNCHECKED, "The role has not been checked.")
        with self._connect(assignment.policy) as connected:
            yield PostgresSession(connected, self._access, self._relations)

    def cancel(self) -> None:
        """Each session's thread wakes, ends its query and starts no other."""
        self._cancelled.set()

    def close(self) -> None:
        self._watch.close()

    def _connect(self, policy: SandboxPolicy) -> closing[Connection]:
        seconds = policy.timeout_seconds
        return closing(Connection(self._profile, seconds, self._watch, self._cancelled))
