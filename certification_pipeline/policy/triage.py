"""The `triage` section of the policy."""

from typing import Self

from pydantic import Field, PositiveInt

from certification_pipeline.policy.base import Glob, Section, Text


class TriagePolicy(Section):
    agent: bool = False
    """Whether a failure that no rule explains is sent to Claude, with its code and masked rows.
    It also needs `ANTHROPIC_API_KEY`."""
    max_failures_per_day: PositiveInt | None = None
    """How many failures the agent is asked about in a UTC day, each within the limits below. Null
    is one for every five models under the policy, and at least five."""
    allow_patch_paths: tuple[Glob, ...] = ("models/**",)
    """Globs for the files that a proposed patch may change."""
    max_patch_lines: PositiveInt = 40
    """The most lines that a proposed patch may add and remove."""
    standards_file: Text | None = None
    """A Markdown file in the dbt project, with the team's standards in its own words."""
    model: Text = "claude-sonnet-5-5"
    """The agent's model."""
    usd_per_million_input_tokens: float | None = Field(default=None, ge=0)
    """The price of what the model reads. It is known for claude-sonnet-5-5 and claude-opus-5-5.
    With no price, `max_usd` cannot apply."""
    usd_per_million_output_tokens: float | None = Field(default=None, ge=0)
    """The price of what the model writes. It is known for the same two models."""
    max_turns: PositiveInt = 6
    """The most requests for one failure."""
    max_tokens: PositiveInt = 150_000
    """The most tokens, in and out, for one failure."""
    max_usd: float = Field(default=0.5, gt=0)
    """The most that one failure may cost."""
    timeout_seconds: PositiveInt = 300
    """How long the agent may take over one failure."""

    def for_models(self, count: int) -> Self:
        limit = self.max_failures_per_day or max(5, count // 5)
        return self.model_copy(update={"max_failures_per_day": limit})
