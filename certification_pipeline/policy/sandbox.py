"""The `sandbox` section of the policy."""

import re
from datetime import date, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field

from certification_pipeline.errors import did_you_mean
from certification_pipeline.policy.base import Section, Text

BIGQUERY_RESOURCE = re.compile(r"((?:[a-z\d.-]+\.[a-z]+:)?[a-z\d-]+)(?:\.(\w+)(?:\.([\w -]+))?)?")


def today_in(zone: str, now: datetime) -> date:
    return now.astimezone(ZoneInfo(zone)).date()


def _resource(name: str) -> str:
    if not BIGQUERY_RESOURCE.fullmatch(name):
        raise ValueError(
            f"`{name}` is not a `project`, `project.dataset` or `project.dataset.table`."
        )
    return name


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        nearest = did_you_mean(name, available_timezones())
        raise ValueError(f"`{name}` is not an IANA time zone.{nearest}") from None
    return name


Partitions = Annotated[int, Field(gt=0, le=100_000)]
Seconds = Annotated[int, Field(gt=0, le=86_400)]


class SandboxPolicy(Section):
    max_bytes_billed: int = Field(default=2_000_000_000, gt=0)
    """The most that all of one model's BigQuery jobs may bill."""
    unestimated: Literal["refuse", "run_under_cap"] = "refuse"
    """What to do when BigQuery gives no estimate, as under row-level security."""
    usd_per_tib: float = Field(default=6.25, ge=0)
    """The price from which reports work out the cost of billed bytes."""
    permission_scope: tuple[Annotated[Text, AfterValidator(_resource)], ...] = ()
    """More places where the identity must be unable to write, beyond those that a run touches:
    each a BigQuery `project`, `project.dataset` or `project.dataset.table`."""
    concurrency: int = Field(default=4, ge=1, le=32)
    """How many models of one run are in BigQuery or PostgreSQL at once."""
    timeout_seconds: Seconds = 900
    """How long all of one model's queries may take."""
    compile_timeout_seconds: Seconds = 1800
    """How long dbt may take to compile."""
    memory_limit_mb: int = Field(default=4096, ge=16, le=2**24)
    """How much memory DuckDB may use, in MiB. It does not spill to disk."""
    partitions_to_test: Partitions = 7
    """How many partitions of an incremental model are tested."""
    time_zone: Annotated[Text, AfterValidator(_known_zone)] = "UTC"
    """Decides what today is, and where a day's partition starts."""
    max_stale_partitions: int = Field(default=7, ge=0)
    """How many partitions old the production table's newest may be."""
    landing_lag: dict[Text, Partitions] = Field(default_factory=dict)
    """Sources (`source_name.table_name`) or models that land late, each with a number of
    partitions. `relationships` tests that point at them or their descendants leave out that many
    of the tested model's newest partitions."""
    exclude_tests: tuple[Text, ...] = ()
    """Names, packages or tags of data tests that are not run. A required test still runs."""
    sample_rows: int = Field(default=5, ge=0, le=100)
    """How many rows of a failing test are kept."""
    sample_columns: tuple[Text, ...] = ()
    """Columns that samples show unmasked, besides the grain, the partition column and measures.
    PII stays masked even if it is listed."""
