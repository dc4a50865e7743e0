"""The `static` section of the policy."""

from certification_pipeline.policy.base import Section


class StaticPolicy(Section):
    require_owner: bool = True
