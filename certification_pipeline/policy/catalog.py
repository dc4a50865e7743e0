"""The `catalog` section of the policy."""

from certification_pipeline.policy.base import Section, Text


class CatalogPolicy(Section):
    required: bool | None = None
    """Whether a run with no catalog is inconclusive. By default it is once a model's earlier
    certification had one."""
    pii_labels: tuple[Text, ...] = ("PII",)
    """A tag, term, `meta` entry or policy tag marks PII if it holds one of these as whole words,
    in any case."""
