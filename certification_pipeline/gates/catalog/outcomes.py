"""What the rules made of each dataset, for publishing."""

from dataclasses import dataclass

from certification_pipeline.report import Finding


@dataclass(frozen=True, slots=True)
class DatasetOutcome:
    """A rule that ran on a dataset. With no findings, the dataset passed it."""

    urn: str
    rule: str
    findings: tuple[Finding, ...] = ()
