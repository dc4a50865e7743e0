"""What triage made of a failure."""

from typing import Any, Literal, Self, get_args

from pydantic import SerializerFunctionWrapHandler, model_serializer

from certification_pipeline.reasons import Category
from certification_pipeline.report.base import ABSENT, Record

Source = Literal["test_result", "diff", "query_rows", "manifest", "log"]
Confidence = Literal["high", "medium", "low"]

CATEGORIES: tuple[Category, ...] = get_args(Category)

_ROWS_LEFT_OUT = "Sample rows, which only the ledger keeps, until they expire."


class Evidence(Record):
    source: Source
    ref: str
    """The test, file or gate that the excerpt comes from."""
    excerpt: str


class AgentUsage(Record):
    model: str
    prompt_version: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """Null where the model's price is not known."""
    reused: bool = False
    """The answer is that to an earlier, identical failure, so nothing was spent on this one."""

    def __str__(self) -> str:
        cost = "price unknown" if self.cost_usd is None else f"${self.cost_usd:.4f}"
        tokens = f"{self.input_tokens:,} tokens in, {self.output_tokens:,} out, {cost}"
        spent = "an earlier answer, at no cost" if self.reused else tokens
        return f"{self.model}, prompt {self.prompt_version}: {spent}"


class Verification(Record):
    """What became of a proposed patch."""

    verified: bool
    """If false, the patch was discarded."""
    reason: str
    """How it was verified, or why it was discarded."""
    effect: tuple[str, ...] = ()
    """What the patch does to the rows and totals of each model that it reaches, as sentences."""


class Details(Record):
    agent: AgentUsage | None = ABSENT
    verification: Verification | None = ABSENT


class Triage(Record):
    """An answer with who gave it, or only the `reason` why there is none."""

    decided_by: Literal["rule", "agent"] | None = None
    category: Category | None = None
    summary: str | None = None
    evidence: tuple[Evidence, ...] = ()
    confidence: Confidence | None = None
    proposed_patch: str | None = None
    """A unified diff, relative to the repository. It has been verified and never applied."""
    escalate_to: str | None = None
    """An owner from dbt's metadata, or `unowned`. Null exactly where there is a patch."""
    details: Details | None = ABSENT
    """Absent from a rule's answer that involved no patch."""
    reason: str | None = ABSENT
    """Why no answer could be had."""

    @property
    def agent(self) -> AgentUsage | None:
        return self.details.agent if self.details else None

    @property
    def verification(self) -> Verification | None:
        return self.details.verification if self.details else None

    def without_rows(self) -> Self:
        """Fit to keep for ever. Only an excerpt of sample rows may hold their values."""
        evidence = tuple(
            item.model_copy(update={"excerpt": _ROWS_LEFT_OUT})
            if item.source == "query_rows"
            else item
            for item in self.evidence
        )
        return self.model_copy(update={"evidence": evidence})

    @model_serializer(mode="wrap")
    def _only_the_reason_without_an_answer(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.decided_by else {"reason": self.reason}
