"""Holds all use of the warehouse, in every process, to one budget of bytes a day."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Condition
from typing import Any, Self
from uuid import uuid4

from certification_pipeline.errors import Inconclusive
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.warehouse import Refusal, usable
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.reasons import STOPPED_BY_THE_CAP, Reason
from certification_pipeline.warehouses.base import Assignment, Session, Warehouse

CAPS_FOR_EACH_MODEL = 4
FEWEST_CAPS = 10


@dataclass
class Allowance:
    warehouse: Warehouse
    assignment: Assignment
    """Its cap is no more than what was left of the budget."""
    shortage: Inconclusive | None = None
    """If that was less than the policy's cap."""
    billed: int | None = None
    """Until it is set, the whole cap counts as spent."""

    @contextmanager
    def session(self) -> Iterator[Session]:
        """Only the last of an allowance's sessions may bill."""
        with self.warehouse.session(self.assignment) as session:
            try:
                yield session
            finally:
                self.billed = session.receipt().bytes_billed

    def cause_of(self, code: str | None) -> Inconclusive | None:
        """The budget, if it lowered the cap that stopped the work. A higher cap would not help."""
        return self.shortage if code in STOPPED_BY_THE_CAP else None


@dataclass
class Budget:
    warehouse: Warehouse | Refusal
    ledger: Ledger | None = None
    """With none, nothing is counted."""
    limit: int = 0
    _running: int = 0
    _one_ended: Condition = field(default_factory=Condition)

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        warehouse: Warehouse | Refusal,
        ledger: Ledger | None,
        room: int = 0,
    ) -> Self:
        """`room` is added to the default budget, and never to one that the policy states."""
        if not ledger or isinstance(warehouse, Refusal) or not warehouse.bills:
            return cls(warehouse)
        policy, models = workspace.policy, workspace.project.under(workspace.policy.applies_to)
        caps = sum(policy.narrowed(model.is_meant_by).sandbox.max_bytes_billed for model in models)
        by_default = max(CAPS_FOR_EACH_MODEL * caps, FEWEST_CAPS * policy.sandbox.max_bytes_billed)
        return cls(warehouse, ledger, policy.daily_byte_budget or by_default + room)

    def count(self, billed: int) -> None:
        if self.ledger and billed:
            self.ledger.settle(self.ledger.reserve("bytes", billed, self.limit), billed)

    @contextmanager
    def compiling(self, limits: SandboxPolicy) -> Iterator[Mapping[str, Any] | None]:
        """A connection for dbt, where no session's receipt will show the queries that it runs."""
        if isinstance(self.warehouse, Refusal):
            yield None
            return
        assignment = Assignment("compile", limits, uuid4().hex)
        try:
            yield self.warehouse.compile_output(assignment)
        finally:
            self.count(self.warehouse.compile_receipt(assignment).bytes_billed)

    @contextmanager
    def allowance(self, assignment: Assignment) -> Iterator[Allowance]:
        warehouse, cap = usable(self.warehouse), assignment.policy.max_bytes_billed
        if not (ledger := self.ledger):
            yield Allowance(warehouse, assignment)
            return
        with self._one_ended:
            # What this run's other sandboxes have reserved, they mostly give back.
            while (held := ledger.reserve("bytes", cap, self.limit)).amount < cap and self._running:
                ledger.settle(held, 0)
                self._one_ended.wait()
            if not held.amount:
                raise self._shortage
            self._running += 1
        shortage = self._shortage if held.amount < cap else None
        allowed = Allowance(warehouse, assignment.with_cap(held.amount), shortage)
        try:
            yield allowed
        except Inconclusive as why:
            raise allowed.cause_of(why.code) or why from None
        finally:
            with self._one_ended:
                self._running -= 1
                self._one_ended.notify_all()
                if allowed.billed is not None:
                    ledger.settle(held, allowed.billed)

    @property
    def _shortage(self) -> Inconclusive:
        return Inconclusive(
            Reason.DAILY_BUDGET,
            f"Too little is left of today's `daily_byte_budget`, {self.limit:,} bytes."
            " It renews at 00:00 UTC.",
        )
