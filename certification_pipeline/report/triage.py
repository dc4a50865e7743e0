"""What triage made of a failure."""

from certification_pipeline.report.base import Record


class Triage(Record):
    reason: str | None = None
    """Why no answer could be had."""
