"""The `static`, `team_rules` and `waiver_limits` sections of the policy."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from certification_pipeline.policy.base import Glob, Section, Text
from certification_pipeline.rules import all_rules

Forbidden = Literal["hardcoded_relations", "select_star_in_final_cte"]

DEFAULT_TESTS = {
    "grain": ("unique_combination_of_columns", "not_null"),
    "foreign_keys": ("relationships",),
    "status": ("accepted_values",),
}


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else [] if value is None or value is False else value


Names = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class RequiredTests(Section):
    grain: Names = DEFAULT_TESTS["grain"]
    """Tests that the grain needs. One with `unique` in its name must be on exactly the grain's
    columns, any other on each of them. An empty list turns `grain_tests` off."""
    foreign_keys: Names = DEFAULT_TESTS["foreign_keys"]
    """The test that each foreign key needs. Null turns `foreign_key_tests` off."""
    status: Names = DEFAULT_TESTS["status"]
    """The test that each status column needs. Null turns `status_tests` off."""


class IncrementalPolicy(Section):
    require_unique_key: bool = True
    """False turns `incremental_unique_key` off."""
    require_partition_filter: bool = True
    """False turns `incremental_partition_filter` off."""


class StaticPolicy(Section):
    prefixes: dict[Text, Names] = Field(
        default={"staging": ("stg_",), "intermediate": ("int_",), "marts": ("fct_", "dim_", "rpt_")}
    )
    """For each layer's folder, the prefixes that its models may have."""
    require_owner: bool = True
    """False turns `owner` off."""
    require_column_docs: float = Field(default=1.0, ge=0, le=1)
    """The share of columns that need a description. 0 turns `column_docs` off."""
    require_contract_enforced: bool = True
    """False turns `contract` off."""
    required_tests: RequiredTests = RequiredTests()
    test_aliases: dict[Text, Names] = Field(default_factory=dict)
    """For a required test, your own tests that count as it, such as `not_null: [never_missing]`.
    The equivalents in dbt_utils and dbt_expectations always count."""
    incremental: IncrementalPolicy = IncrementalPolicy()
    forbid: Annotated[tuple[Forbidden, ...], BeforeValidator(_as_list)] = (
        "hardcoded_relations",
        "select_star_in_final_cte",
    )
    """The rules about SQL that are on."""


class Requirements(Section):
    name: Names = ()
    """Globs, one of which the model's or column's name must match."""
    tests: Names = ()
    """Data tests that it must have, and that one bad row must fail."""
    meta: Names = ()
    """Keys that its `meta` must set."""
    tags: Names = ()
    """Tags that it must have."""
    data_type: Names = ()
    """Globs, one of which the column's `data_type` must match."""
    materialized: Names = ()
    """The materializations that the model may have."""
    access: Names = ()
    """The levels of dbt's `access` that the model may have."""
    unit_tests: PositiveInt | None = None
    """The least number of unit tests that the model must have."""
    parents: Names = ()
    """Globs, one of which each parent's name, unique id or path must match."""


def _new_rule_id(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f"`{name}` may hold only letters, digits, `_` and `-`.")
    if name in all_rules():
        raise ValueError(f"`{name}` is already a built-in rule.")
    return name


class TeamRule(Section):
    id: Annotated[Text, AfterValidator(_new_rule_id)]
    """Its name in findings, waivers and `certify explain`."""
    description: Text
    """The standard, in your own words."""
    models: Glob | None = None
    """A name, unique id or path glob. Null is every model under the policy."""
    columns: Text | None = None
    """A glob for the columns that it is about. With null, it is about the model."""
    require: Requirements
    severity: Literal["error", "warning"] = "error"
    """Whether a finding is an `error`, which blocks, or a `warning`."""

    @model_validator(mode="after")
    def _requires_what_fits(self) -> Self:
        required = {key for key, value in self.require if value}
        if not required:
            raise ValueError(f"`{self.id}` requires nothing.")
        if "data_type" in required and not self.columns:
            raise ValueError(f"`{self.id}` requires a `data_type`, so it needs `columns`.")
        of_models = required & {"materialized", "access", "unit_tests", "parents"}
        if of_models and self.columns:
            raise ValueError(f"`{self.id}` is about `columns`, which have no `{min(of_models)}`.")
        return self


class WaiverLimits(Section):
    max_days: int | None = Field(default=None, ge=0)
    """A waiver that expires more than this many days from today does not hold."""
    approvers: Names = ()
    """If any are listed, only these may be a waiver's `approver`."""
