"""The part of a policy that bears on each model's verdict."""

from collections.abc import Iterator, Sequence
from typing import Any

from certification_pipeline.policy import Policy
from certification_pipeline.project.fingerprint.parts import Part, part, unordered
from certification_pipeline.project.fingerprint.project_files import var_parts
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model

# A key that is added to the policy counts unless it is listed here.
_LEFT_OUT: dict[str, Any] = {
    "applies_to": True,
    "branch": True,
    "daily_byte_budget": True,
    "triage": True,
    "overrides": True,  # already applied
    "waivers": True,  # hashed one by one, in any order
    "datahub": {"tag"},
    "dbt": {"vars"},  # each counts for the models that read it
    "sandbox": {"usd_per_tib", "concurrency", "sample_rows", "sample_columns", "landing_lag"},
}


def policy_parts(policy: Policy, project: Project, models: Sequence[Model]) -> Iterator[Part]:
    yield from var_parts(policy.dbt.vars, origin="the policy")
    lags = [policy.sandbox.landing_lag, *(o.sandbox.landing_lag for o in policy.overrides)]
    late = {name: _landing_with(name, project) for name in set().union(*lags)}
    for model in models:
        key = ("policy", model.unique_id)
        own = policy.narrowed(model.is_meant_by)
        # Leaving defaults out lets a later release add a key without withdrawing every label.
        for section, value in own.model_dump(exclude_defaults=True, exclude=_LEFT_OUT).items():
            if value != {}:
                yield part(key, (section, unordered(value)))
        for waiver in own.waivers:
            yield part(key, unordered(waiver.model_dump(exclude_defaults=True, exclude={"model"})))
        pointed_at = {node for test in model.tests for node in test.parents} - {model.unique_id}
        for name, partitions in own.sandbox.landing_lag.items():
            if not late[name].isdisjoint(pointed_at):
                yield part(key, (name, partitions))


def _landing_with(name: str, project: Project) -> set[str]:
    named = {
        key
        for key, node in project.nodes.items()
        if name in (key, node.name) or (isinstance(node, Model) and node.is_meant_by(name))
    }
    return named | project.descendants(named)
