"""What the agent has spent on one failure, and what it may still spend."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from certification_pipeline.policy.triage import TriagePolicy
from certification_pipeline.report.triage import AgentUsage
from certification_pipeline.triage.briefing import PROMPT_VERSION

if TYPE_CHECKING:
    from anthropic.types import Usage

_USD_PER_MILLION = {"claude-sonnet-5-5": (2.0, 10.0), "claude-opus-5-5": (4.0, 20.0)}
_CACHE_WRITE_SURCHARGE = 0.25
_MOST_PER_TURN = 16_000
_BYTES_PER_TOKEN = 2  # fewer than English or SQL takes, so that the estimate errs high


@dataclass
class Spending:
    policy: TriagePolicy
    input_tokens: int = 0
    output_tokens: int = 0
    cache_writes: int = 0

    def add(self, usage: "Usage") -> None:
        written = usage.cache_creation_input_tokens or 0
        self.input_tokens += usage.input_tokens + written + (usage.cache_read_input_tokens or 0)
        self.output_tokens += usage.output_tokens
        self.cache_writes += written

    def output_allowed(self, request_bytes: int) -> int:
        """How long the answer to such a request may be, within both caps."""
        coming = request_bytes // _BYTES_PER_TOKEN
        limits = [
            _MOST_PER_TURN,
            self.policy.max_tokens - self.input_tokens - self.output_tokens - coming,
        ]
        if prices := self._prices:
            left = (self.policy.max_usd - (self.usage.cost_usd or 0)) * 1e6 - coming * prices[0]
            limits.append(int(left / (prices[1] or 1e-6)))
        return min(limits)

    @property
    def usage(self) -> AgentUsage:
        cost = None
        if prices := self._prices:
            read = self.input_tokens + self.cache_writes * _CACHE_WRITE_SURCHARGE
            cost = (read * prices[0] + self.output_tokens * prices[1]) / 1e6
        return AgentUsage(
            model=self.policy.model,
            prompt_version=PROMPT_VERSION,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost_usd=cost,
        )

    @property
    def _prices(self) -> tuple[float, float] | None:
        read, written = (
            self.policy.usd_per_million_input_tokens,
            self.policy.usd_per_million_output_tokens,
        )
        if read is not None and written is not None:
            return read, written
        return _USD_PER_MILLION.get(self.policy.model)
