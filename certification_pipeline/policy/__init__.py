"""`certification.yml`: what a team requires of its models."""

from certification_pipeline.policy.loading import (
    POLICY_FILE,
    default_policy,
    load_policy,
    parse_policy,
)
from certification_pipeline.policy.root import Policy, Waiver

__all__ = ["POLICY_FILE", "Policy", "Waiver", "default_policy", "load_policy", "parse_policy"]
