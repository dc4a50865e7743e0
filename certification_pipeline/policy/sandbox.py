"""The `sandbox` section of the policy."""

from pydantic import PositiveInt

from certification_pipeline.policy.base import Section, Text


class SandboxPolicy(Section):
    max_bytes_billed: PositiveInt = 2_000_000_000
    """The most that all of one model's BigQuery jobs may bill."""
    partitions_to_test: PositiveInt = 7
    """How many partitions of an incremental model are tested."""
    time_zone: str = "UTC"
    """Decides what today is, and where a day's partition starts."""


class Override(Section):
    models: Text
    """A name, unique id or path glob."""
    sandbox: SandboxPolicy = SandboxPolicy()
    """Only the keys written here replace the general ones."""

    def applied_to(self, general: SandboxPolicy) -> SandboxPolicy:
        written = {key: getattr(self.sandbox, key) for key in self.sandbox.model_fields_set}
        return general.model_copy(update=written)
