"""What is asked of the production table."""

from certification_pipeline.policy.base import Section, Text


class ProductionPolicy(Section):
    database: Text | None = None
    """The BigQuery project or DuckDB file that is production. A run on another is a rehearsal."""
