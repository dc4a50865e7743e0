"""The whole policy, and the part of it that applies to one model."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, PositiveInt

from certification_pipeline.errors import did_you_mean
from certification_pipeline.policy.base import Glob, Level, Section, Text
from certification_pipeline.policy.catalog import CatalogPolicy
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.policy.production import ProductionPolicy
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.policy.static import StaticPolicy
from certification_pipeline.policy.traceability import TraceabilityPolicy
from certification_pipeline.policy.triage import TriagePolicy
from certification_pipeline.rules import all_rules


def _waivable(rule: str) -> str:
    waivable = [each.id for each in all_rules().values() if each.waivable]
    if rule not in waivable:
        raise ValueError(
            f"`{rule}` is not a static or catalog rule, and only those can be waived or changed."
            + did_you_mean(rule, waivable, cutoff=0.75)
        )
    return rule


RuleId = Annotated[str, AfterValidator(_waivable)]


class Waiver(Section):
    model: Glob
    """A name, unique id or path glob."""
    rule: RuleId
    """A static or catalog rule."""
    reason: Text
    """Why the model may break it."""
    approver: Text
    """Who agreed."""
    expires: date
    """The last day, in UTC, on which the waiver holds."""
    column: Text | None = None
    """Waive only findings about this column."""
    table: Text | None = None
    """Waive only findings about this table."""


class Override(Section):
    models: Glob
    """A name, unique id or path glob."""
    sandbox: SandboxPolicy = SandboxPolicy()
    """Only the keys written here replace the general ones."""
    production: ProductionPolicy = ProductionPolicy()
    """The same holds for these."""


class DbtPolicy(Section):
    target: Text | None = None
    """The production target, which also names the warehouse. Null is the profile's default."""
    vars: dict[str, JsonValue | date] = Field(default_factory=dict)
    """Vars for compiling. `{today}`, `{yesterday}` and `{window_start}` become dates."""


class Policy(Section):
    applies_to: tuple[Glob, ...] = Field(min_length=1)
    """Path globs for the models to certify."""
    static: StaticPolicy = StaticPolicy()
    catalog: CatalogPolicy = CatalogPolicy()
    sandbox: SandboxPolicy = SandboxPolicy()
    production: ProductionPolicy = ProductionPolicy()
    traceability: TraceabilityPolicy = TraceabilityPolicy()
    triage: TriagePolicy = TriagePolicy()
    datahub: DataHubPolicy = DataHubPolicy()
    rules: dict[RuleId, Level] = Field(default_factory=dict)
    """Sets a static or catalog rule to `error`, `warning` or `off`. Wins over `static`."""
    waivers: tuple[Waiver, ...] = ()
    """Each turns one model's errors under one rule into warnings, for a time."""
    valid_for_days: int = Field(default=30, gt=0, le=3650)
    """How long a certificate lasts."""
    branch: Text = "main"
    """The branch whose head is certified."""
    daily_byte_budget: PositiveInt | None = None
    """The most that all sandboxes together may bill in a UTC day."""
    dbt: DbtPolicy = DbtPolicy()
    overrides: tuple[Override, ...] = ()
    """Sandbox and production settings for some models. A later entry wins."""

    def narrowed(self, is_meant: Callable[[str], bool]) -> Self:
        """The policy for one model: only its waivers, and its overrides applied.

        `is_meant` says whether a name, unique id or glob means that model.
        """
        sandbox, production = self.sandbox, self.production
        for override in self.overrides:
            if is_meant(override.models):
                sandbox = sandbox.overridden_by(override.sandbox)
                production = production.overridden_by(override.production)
        waivers = tuple(waiver for waiver in self.waivers if is_meant(waiver.model))
        own = {"sandbox": sandbox, "production": production, "waivers": waivers, "overrides": ()}
        return self.model_copy(update=own)
