"""The `traceability` section of the policy."""

from certification_pipeline.policy.base import Section


class TraceabilityPolicy(Section):
    ticket_pattern: str = r"[A-Z]{2,6}-\d+"
