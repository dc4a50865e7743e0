"""The part of a policy that bears on each model's verdict."""

from collections.abc import Iterable, Iterator
from typing import Any

from certification_pipeline.policy import POLICY_FILE, Policy
from certification_pipeline.policy.base import Section
from certification_pipeline.project.fingerprint.parts import Part, part
from certification_pipeline.project.fingerprint.settings import var_parts
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model

# A key that is added to the policy counts unless it is listed here.
_LEFT_OUT: dict[str, Any] = {
    # These cannot change what a label says.
    "applies_to": True,
    "branch": True,
    "daily_byte_budget": True,
    "triage": True,
    "close": True,
    "datahub": {"tag", "timeout_seconds"},
    "production": {"wait_hours"},
    "sandbox": {
        *("timeout_seconds", "compile_timeout_seconds", "memory_limit_mb", "concurrency"),
        *("max_bytes_billed", "unestimated", "usd_per_tib", "permission_scope"),
        *("sample_rows", "sample_columns"),
        # From here on, each counts below for just the models that it bears on.
        "landing_lag",
    },
    "dbt": {"vars"},
    "waivers": True,
    "waiver_limits": True,
    "team_rules": True,
}


def policy_parts(policy: Policy, project: Project, models: Iterable[Model]) -> Iterator[Part]:
    yield from var_parts(policy.dbt.vars, POLICY_FILE)
    lags = [policy.sandbox.landing_lag, *(o.sandbox.landing_lag for o in policy.overrides)]
    late = {name: _landing_with(name, project) for name in set().union(*lags)}
    under_policy = {model.unique_id for model in project.under(policy.applies_to)}
    for model in models:
        if model.unique_id in under_policy:  # in no fingerprint: history tells a retirement by it
            yield part(("under policy", model.unique_id), None)
        for setting in _settings(policy.narrowed(model.is_meant_by), model, late):
            yield part(("policy", model.unique_id), setting)


def _settings(own: Policy, model: Model, late: dict[str, set[str]]) -> Iterator[object]:
    yield from (section for section in _written(own, _LEFT_OUT).items() if section[1] != {})
    for rule in own.team_rules:
        yield _written(rule, {"description", "models"})
    for waiver in own.waivers:
        yield _written(waiver, {"model"})
        yield _written(own.waiver_limits)
    pointed_at = {node for test in model.tests for node in test.parents} - {model.unique_id}
    yield from (lag for lag in own.sandbox.landing_lag.items() if late[lag[0]] & pointed_at)


def _written(section: Section, left_out: Any = None) -> dict[str, Any]:
    """Leaving defaults out lets a later release add a key without withdrawing every label."""
    return section.model_dump(mode="json", exclude_defaults=True, exclude=left_out)


def _landing_with(name: str, project: Project) -> set[str]:
    named = {
        key
        for key, node in project.nodes.items()
        if name in (key, node.name) or (isinstance(node, Model) and node.is_meant_by(name))
    }
    return named | project.descendants(named)
