"""Whether a model's tests notice the mistakes that are planted in it."""

from collections import Counter
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, PlainSerializer, computed_field

from certification_pipeline.report.base import ABSENT, Record

Outcome = Literal["caught", "missed", "no_effect", "invalid"]
Move = Annotated[
    Decimal, Field(allow_inf_nan=True), PlainSerializer("{:+f}".format, str, when_used="json")
]


class Score(Record):
    """How many mutants had each outcome."""

    caught: int = 0
    missed: int = 0
    no_effect: int = 0
    invalid: int = 0
    not_chosen: int = 0
    """Those beyond the bound."""
    did_not_fit: int = 0
    """Those that were chosen, and for which the cap or the time limit left no room."""

    @property
    def share(self) -> float | None:
        return self.caught / (self.caught + self.missed) if self.caught or self.missed else None

    def __str__(self) -> str:
        counted, untried = self.caught + self.missed, self.not_chosen + self.did_not_fit
        said = "no planted mistake both builds and changes a figure"
        if counted:
            share = 100 * self.caught // counted / 100  # rounded down, so 1.00 means every one
            said = f"{share:.2f}, the tests catch {self.caught} of {counted} planted mistakes"
        return f"{said}, with {untried:,} more not tried" if untried else said


def score_sentence(score: Score | None) -> str:
    return f"Mutation score: {score}." if score else "There is no mutation score for this code."


class MutantResult(Record):
    path: str
    line: int
    original: str
    mutated: str
    """Both are compiled SQL, so they may come from a macro that the line calls."""
    operator: str
    outcome: Outcome
    caught_by: tuple[str, ...] = ()
    """The unique ids of the tests that fail."""
    rows_changed: int | None = None
    totals: dict[str, Move] = Field(default_factory=dict)
    """How far each measure's total moves, if it does."""
    reason: str | None = ABSENT
    """Why it is invalid."""
    wanted_test: str | None = ABSENT
    """The kind of test that would catch it, if it was missed."""

    @property
    def size(self) -> tuple[Decimal, int]:
        """A total that is no longer a number comes before all others."""
        moves = (abs(m) if m.is_finite() else Decimal("Infinity") for m in self.totals.values())
        return max(moves, default=Decimal(0)), self.rows_changed or 0


class ModelMutation(Record):
    subject: str
    name: str
    reason: str | None = ABSENT
    """Why its tests could not be measured."""
    reason_code: str | None = ABSENT
    mutants: tuple[MutantResult, ...] = ()
    not_chosen: int = 0
    did_not_fit: int = 0
    skeletons: dict[str, str] = Field(default_factory=dict)
    """A unit test to fill in, for each file in which a mutant was missed."""
    recorded: bool = False
    bytes_billed: int | None = ABSENT
    notes: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score(self) -> float | None:
        return self.counts.share

    @property
    def counts(self) -> Score:
        outcomes = Counter[str](mutant.outcome for mutant in self.mutants)
        return Score(**outcomes, not_chosen=self.not_chosen, did_not_fit=self.did_not_fit)

    @property
    def missed(self) -> list[MutantResult]:
        """Those that move the most first."""
        missed = (mutant for mutant in self.mutants if mutant.outcome == "missed")
        return sorted(missed, key=lambda mutant: mutant.size, reverse=True)


class Mutation(Record):
    schema_version: Literal[1] = 1
    changed_since: str | None = ABSENT
    """The commit since which a line had to have changed."""
    models: tuple[ModelMutation, ...] = ()

    def under(self, share: float | None) -> list[ModelMutation]:
        return [m for m in self.models if m.score is not None and m.score < (share or 0)]

    def exit_code(self, fail_under: float | None) -> int:
        if self.under(fail_under):
            return 1
        return 3 if any(model.reason for model in self.models) else 0

    def without_figures(self) -> Self:
        """With no amount or count from production. The largest missed mutants still come first."""
        models = []
        for model in self.models:
            by_size = sorted(model.mutants, key=lambda mutant: mutant.size, reverse=True)
            mutants = (m.model_copy(update={"rows_changed": None, "totals": {}}) for m in by_size)
            models.append(model.model_copy(update={"mutants": (*mutants,), "bytes_billed": None}))
        return self.model_copy(update={"models": tuple(models)})
