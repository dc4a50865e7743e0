"""What is asked of the production table."""

from datetime import date

from pydantic import Field, NonNegativeFloat, PositiveInt

from certification_pipeline.policy.base import Level, Section, Text


class ProductionPolicy(Section):
    database: Text | None = None
    """The BigQuery project, DuckDB file or PostgreSQL database that is production. The last is
    `name`, or `name@host:port`. A run on another is a rehearsal."""
    reconcile: Level = "error"
    """The severity of `production_differs`."""
    unsettled_days: int = Field(default=2, ge=0, le=3650)
    """How many days, counted back from today, may still be behind their inputs."""
    wait_hours: int = Field(default=48, ge=0, le=87_600)
    """How long a difference that cannot be explained is waited for."""
    since: PositiveInt | date | None = Field(default=None, union_mode="left_to_right")
    """Reconcile only the rows from this date on, or of this many last days."""
    ignore_columns: tuple[Text, ...] = ()
    """Columns that are left out of the reconciliation."""
    tolerance: dict[Text, NonNegativeFloat] = Field(default_factory=dict)
    """For a column, the absolute difference that is allowed in one row."""
