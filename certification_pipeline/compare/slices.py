"""A slice of a relation: a day of its period column, or a bucket of keys where it has none.

Its name is `2026-11-30`, `undated` or `bucket 07`. The days of a month make the slice `2026-11`.
"""

import re
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from certification_pipeline.compare.kinds import Kind, kind_of
from certification_pipeline.compare.layout import Layout, Rows
from certification_pipeline.compare.values import Value, joined_text
from certification_pipeline.sql.queries import quoted
from certification_pipeline.warehouses.base import Field
from certification_pipeline.warehouses.spelling import spelling_of

BUCKETS = 64
UNDATED = "undated"
"""Rows whose period column is NULL, infinite or outside the years 1 to 9999."""

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def slice_sql(rows: Rows, layout: Layout, dialect: str, *, buckets: bool) -> str:
    """A date or a number. Without a period column or `buckets` of keys, all rows are in one."""
    if layout.period:
        period = Value.of(rows[layout.period], dialect)
        local = period.wall_clock(layout.time_zone) if period.kind is Kind.INSTANT else period
        return f"CAST({local.sql} AS DATE)"
    if not (buckets and layout.key):
        return "0"
    return f"MOD({spelling_of(dialect).hash.format(key_text(rows, layout, dialect))}, {BUCKETS})"


def since_sql(period: Field, day: date, zone: str, dialect: str) -> str:
    """Whether a row is of this day or later. It compares with a constant, so partitions prune."""
    start = str(day)
    if kind_of(period.type, dialect) is Kind.INSTANT:
        start = str(datetime.combine(day, time(), ZoneInfo(zone)))
    return f"{quoted(period.name, dialect)} >= CAST('{start}' AS {period.type})"


def key_text(rows: Rows, layout: Layout, dialect: str) -> str:
    """The key's columns in the order of their names. The period column stands in for no key."""
    names = sorted(layout.key or filter(None, [layout.period]), key=str.lower)
    texts = [Value.of(rows[name], dialect).text().sql for name in names]
    return joined_text(texts, spelling_of(dialect))


def slice_name(text: str | None, layout: Layout) -> str:
    """For a value of `slice_sql`, cast to text."""
    if not layout.period:
        return f"bucket {text:0>2}"
    return text if text and _DAY.fullmatch(text) else UNDATED


def day_of(name: str) -> date | None:
    return date.fromisoformat(name) if _DAY.fullmatch(name) else None


def month_of(name: str) -> str | None:
    return name[:7] if _DAY.fullmatch(name) else None
