"""The whole policy, and the part of it that applies to one model."""

from collections.abc import Callable
from datetime import date
from typing import Self

from pydantic import Field, JsonValue, PositiveInt, ValidationError, model_validator
from pydantic_core import InitErrorDetails

from certification_pipeline.errors import did_you_mean
from certification_pipeline.policy.base import Glob, Level, Section, Text
from certification_pipeline.policy.catalog import CatalogPolicy
from certification_pipeline.policy.close import ClosePolicy
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.policy.production import ProductionPolicy
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.policy.static import StaticPolicy, TeamRule, WaiverLimits
from certification_pipeline.policy.traceability import TraceabilityPolicy
from certification_pipeline.policy.triage import TriagePolicy
from certification_pipeline.rules import rules_of

_Location = tuple[str | int, ...]


class Waiver(Section):
    model: Glob
    """A name, unique id or path glob."""
    rule: str
    """A static, catalog or team rule."""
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
    """Keys of `sandbox` for these models. Only those written here replace the general ones."""
    production: ProductionPolicy = ProductionPolicy()
    """Keys of `production` for these models. Only those written here replace the general ones."""


class DbtPolicy(Section):
    target: Text | None = None
    """The production target, which also names the warehouse. Null is the profile's default."""
    vars: dict[str, JsonValue | date] = Field(default_factory=dict)
    """Vars for compiling. `{today}`, `{yesterday}` and `{window_start}` become dates."""


class Policy(Section):
    applies_to: tuple[Glob, ...] = Field(min_length=1)
    """Path globs for the models to certify. One that starts with `!` leaves models out."""
    static: StaticPolicy = StaticPolicy()
    catalog: CatalogPolicy = CatalogPolicy()
    sandbox: SandboxPolicy = SandboxPolicy()
    production: ProductionPolicy = ProductionPolicy()
    traceability: TraceabilityPolicy = TraceabilityPolicy()
    close: ClosePolicy = ClosePolicy()
    triage: TriagePolicy = TriagePolicy()
    datahub: DataHubPolicy = DataHubPolicy()
    team_rules: tuple[TeamRule, ...] = ()
    """Static rules of your own."""
    rules: dict[str, Level] = Field(default_factory=dict)
    """Sets a static or catalog rule to `error`, `warning` or `off`. Wins over `static`."""
    waivers: tuple[Waiver, ...] = ()
    """Each turns one model's errors under one rule into warnings, for a time."""
    waiver_limits: WaiverLimits = WaiverLimits()
    valid_for_days: int = Field(default=30, gt=0, le=3650)
    """How long a certificate lasts."""
    branch: Text = "main"
    """The branch whose head is certified."""
    daily_byte_budget: PositiveInt | None = None
    """The most that all sandboxes together may bill in a UTC day. Null is four times the sum of
    the models' caps, and at least ten caps."""
    dbt: DbtPolicy = DbtPolicy()
    overrides: tuple[Override, ...] = ()
    """Sandbox and production settings for some models. A later entry wins."""

    def narrowed(self, is_meant: Callable[[str], bool]) -> Self:
        """The policy for one model: only its waivers and team rules, and its overrides applied.

        `is_meant` says whether a name, unique id or glob means that model.
        """
        sandbox, production = self.sandbox, self.production
        for override in self.overrides:
            if is_meant(override.models):
                sandbox = sandbox.overridden_by(override.sandbox)
                production = production.overridden_by(override.production)
        waivers = tuple(waiver for waiver in self.waivers if is_meant(waiver.model))
        own = {"sandbox": sandbox, "production": production, "waivers": waivers, "overrides": ()}
        team_rules = tuple(r for r in self.team_rules if not r.models or is_meant(r.models))
        return self.model_copy(update=own | {"team_rules": team_rules})

    @model_validator(mode="after")
    def _names_real_rules(self) -> Self:
        ids = [each.id for each in self.team_rules]
        for number, name in enumerate(ids):
            if name in ids[:number]:
                raise _error_at(("team_rules", number, "id"), f"`{name}` is given twice.")
        named: dict[_Location, str] = {("rules", name): name for name in self.rules}
        named |= {("waivers", number, "rule"): w.rule for number, w in enumerate(self.waivers)}
        for location, name in named.items():
            built_in = (*rules_of("static"), *rules_of("catalog"))
            waivable = [*ids, *(each.id for each in built_in if each.waivable)]
            if name not in waivable:
                raise _error_at(
                    location,
                    f"`{name}` is not a static or catalog rule, and only those can be waived or"
                    f" changed.{did_you_mean(name, waivable, cutoff=0.75)}",
                )
        return self


def _error_at(location: _Location, message: str) -> ValidationError:
    """A plain ValueError would be reported at the policy's first line."""
    context = {"error": ValueError(message)}
    problem = InitErrorDetails(type="value_error", loc=location, input=None, ctx=context)
    return ValidationError.from_exception_data("Policy", [problem])
