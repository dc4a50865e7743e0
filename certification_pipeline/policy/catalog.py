"""The `catalog` section of the policy."""

from certification_pipeline.policy.base import Section


class CatalogPolicy(Section):
    required: bool | None = None
    """Whether a run with no catalog is inconclusive. By default it is once a model's earlier
    certification had one."""
