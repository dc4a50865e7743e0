"""Holds all sandboxes, in every process, to one budget of bytes a day."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Condition

from certification_pipeline.errors import Inconclusive
from certification_pipeline.ledger import Ledger
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.reasons import Reason

CAPS_FOR_EACH_MODEL = 4
FEWEST_CAPS = 10


@dataclass
class Allowance:
    cap: int
    billed: int | None = None
    """Until it is set, the whole cap counts as spent."""


@dataclass
class Budget:
    ledger: Ledger | None
    """With none, nothing is counted."""
    limit: int
    _running: int = 0
    _one_ended: Condition = field(default_factory=Condition)

    @property
    def exhausted(self) -> Inconclusive:
        return Inconclusive(
            Reason.DAILY_BUDGET,
            f"Too little is left of today's `daily_byte_budget`, {self.limit:,} bytes."
            " It renews at 00:00 UTC.",
        )

    def count(self, billed: int) -> None:
        if self.ledger and billed:
            self.ledger.settle(self.ledger.reserve("bytes", billed, self.limit), billed)

    @contextmanager
    def allowance(self, cap: int) -> Iterator[Allowance]:
        """For one session: its cap, or what is left of the day's budget."""
        if not (ledger := self.ledger):
            yield Allowance(cap)
            return
        with self._one_ended:
            # What this run's other sandboxes have reserved, they mostly give back.
            while (held := ledger.reserve("bytes", cap, self.limit)).amount < cap and self._running:
                ledger.settle(held, 0)
                self._one_ended.wait()
            if not held.amount:
                raise self.exhausted
            self._running += 1
        allowed = Allowance(held.amount)
        try:
            yield allowed
        finally:
            with self._one_ended:
                self._running -= 1
                self._one_ended.notify_all()
                if allowed.billed is not None:
                    ledger.settle(held, allowed.billed)


def daily_limit(project: Project, policy: Policy) -> int:
    models = project.under(policy.applies_to)
    caps = sum(policy.narrowed(model.is_meant_by).sandbox.max_bytes_billed for model in models)
    by_default = max(CAPS_FOR_EACH_MODEL * caps, FEWEST_CAPS * policy.sandbox.max_bytes_billed)
    return policy.daily_byte_budget or by_default
