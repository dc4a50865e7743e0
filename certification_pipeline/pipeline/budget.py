"""Holds all sandboxes, in every process, to one budget of bytes a day."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Condition

from certification_pipeline.errors import Inconclusive
from certification_pipeline.ledger import Ledger
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GateResult

CAPS_FOR_EACH_MODEL = 4
FEWEST_CAPS = 10


@dataclass
class Budget:
    ledger: Ledger
    limit: int
    _running: int = 0
    _one_ended: Condition = field(default_factory=Condition)

    def count(self, billed: int) -> None:
        self.ledger.settle(self.ledger.reserve("bytes", billed, self.limit), billed)

    def spend(self, cap: int, check: Callable[[int], GateResult]) -> GateResult:
        """Runs a sandbox under its cap, or under what is left of the day's budget."""
        with self._one_ended:
            # What this run's other sandboxes have reserved, they mostly give back.
            while (
                held := self.ledger.reserve("bytes", cap, self.limit)
            ).amount < cap and self._running:
                self.ledger.settle(held, 0)
                self._one_ended.wait()
            self._running += 1
        try:
            result = check(held.amount) if held.amount else None
            self.ledger.settle(
                held, (result and result.sandbox and result.sandbox.bytes_billed) or 0
            )
        finally:
            with self._one_ended:
                self._running -= 1
                self._one_ended.notify_all()
        reason = (
            f"Too little is left of today's `daily_byte_budget`, {self.limit:,} bytes."
            " It renews at 00:00 UTC."
        )
        if result is None:
            raise Inconclusive(Reason.DAILY_BUDGET, reason)
        if held.amount < cap and result.reason_code in (Reason.OVER_CAP, Reason.CAP_EXCEEDED):
            return result.model_copy(update={"reason": reason, "reason_code": Reason.DAILY_BUDGET})
        return result


@dataclass
class Allowance:
    cap: int
    billed: int | None = None
    """Until it is set, the whole cap counts as spent."""


@contextmanager
def allowance(ledger: Ledger | None, cap: int, limit: int) -> Iterator[Allowance]:
    """For one session: its cap, or what is left of the day's budget."""
    held = ledger and ledger.reserve("bytes", cap, limit)
    if held and not held.amount:
        raise Inconclusive(Reason.DAILY_BUDGET, "Nothing is left of today's `daily_byte_budget`.")
    allowed = Allowance(held.amount if held else cap)
    try:
        yield allowed
    finally:
        if ledger and held and allowed.billed is not None:
            ledger.settle(held, allowed.billed)


def daily_limit(project: Project, policy: Policy) -> int:
    models = project.under(policy.applies_to)
    caps = sum(policy.narrowed(model.is_meant_by).sandbox.max_bytes_billed for model in models)
    by_default = max(CAPS_FOR_EACH_MODEL * caps, FEWEST_CAPS * policy.sandbox.max_bytes_billed)
    return policy.daily_byte_budget or by_default
