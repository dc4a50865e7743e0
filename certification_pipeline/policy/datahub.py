"""The `datahub` section of the policy."""

from certification_pipeline.policy.base import Section


class DataHubPolicy(Section):
    env: str = "PROD"
    """The environment in dataset URNs."""
