"""Partitions as consecutive numbers, and the window as conditions on a column."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from sqlglot import exp

from certification_pipeline.compare.kinds import DATES, Kind, kind_of
from certification_pipeline.gates.sandbox.context import Fields
from certification_pipeline.project.nodes import Partitioning
from certification_pipeline.sql.queries import quoted
from certification_pipeline.warehouses.spelling import spelling_of

_TYPES = {Kind.DATE: "DATE", Kind.DATETIME: "DATETIME", Kind.INSTANT: "TIMESTAMPTZ"}
_STEPS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}
_MONTHS = {"month": 1, "year": 12}
_ORIGIN = datetime.combine(date(1, 1, 1), time())


@dataclass(frozen=True)
class TimeColumn:
    """A column that is partitioned by the wall clock of a time zone."""

    sql: str
    dialect: str
    kind: Kind
    granularity: str
    zone: str

    def number(self, value: date | datetime | int) -> int:
        assert isinstance(value, date)
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        if moment.tzinfo:
            moment = moment.astimezone(ZoneInfo(self.zone)).replace(tzinfo=None)
        if step := _STEPS.get(self.granularity):
            return (moment - _ORIGIN) // step
        return ((moment.year - 1) * 12 + moment.month - 1) // _MONTHS[self.granularity]

    def first_value(self, number: int) -> str:
        number = max(number, 0)
        if step := _STEPS.get(self.granularity):
            start = _ORIGIN + number * step
        else:
            years, month = divmod(number * _MONTHS[self.granularity], 12)
            start = _ORIGIN.replace(year=years + 1, month=month + 1)
        if self.kind is Kind.DATE:
            return str(start.date())
        # East of UTC, the first local midnight of year 1 is before the first valid instant.
        in_zone = start.replace(tzinfo=ZoneInfo(self.zone) if start.year > 1 else UTC)
        return str(in_zone if self.kind is Kind.INSTANT else start)

    def literal(self, number: int) -> str:
        data_type = exp.DataType.build(_TYPES[self.kind]).sql(self.dialect)
        return f"{data_type} '{self.first_value(number)}'"

    def since(self, number: int) -> str:
        """That partition, the later ones, and rows that have none."""
        return f"{self.sql} >= {self.literal(number)} OR {self.sql} IS NULL"

    def not_in_future(self, now: datetime) -> str:
        """Nor before year 1, as `-infinity` is."""
        first, end = self.literal(0), self.literal(self.number(now) + 1)
        return f"{self.sql} >= {first} AND {self.sql} < {end}"

    def number_sql(self) -> str:
        spelling, local = spelling_of(self.dialect), self.sql
        if self.kind is Kind.INSTANT:
            zone = exp.Literal.string(self.zone).sql(self.dialect)
            local = spelling.wall_clock.format(local, zone=zone)
        day, year = (
            spelling.day_number.format(f"CAST({local} AS DATE)"),
            f"EXTRACT(YEAR FROM {local})",
        )
        return {
            "hour": f"({day} * 24 + EXTRACT(HOUR FROM {local}))",
            "day": day,
            "month": f"({year} * 12 + EXTRACT(MONTH FROM {local}))",
            "year": year,
        }[self.granularity]


@dataclass(frozen=True)
class RangeColumn:
    """A column that is partitioned by ranges of integers. None of them is in the future."""

    sql: str
    start: int
    end: int
    interval: int
    granularity = "range"

    def number(self, value: date | datetime | int) -> int:
        assert isinstance(value, int)
        return (value - self.start) // self.interval

    def first_value(self, number: int) -> str:
        return str(self.start + max(number, 0) * self.interval)

    def since(self, number: int) -> str:
        unpartitioned = f"{self.sql} < {self.start} OR {self.sql} IS NULL"
        return f"{self.sql} >= {self.first_value(number)} OR {unpartitioned}"

    def not_in_future(self, now: datetime) -> str:
        return f"{self.sql} >= {self.start} AND {self.sql} < {self.end}"

    def number_sql(self) -> str:
        return f"FLOOR(({self.sql} - ({self.start})) / {self.interval})"


PartitionColumn = TimeColumn | RangeColumn


@dataclass(frozen=True)
class Partitions:
    """A model's partition column, in the candidate and in production."""

    candidate: PartitionColumn | None = None
    production: PartitionColumn | None = None

    @classmethod
    def of(
        cls, by: Partitioning, candidate: Fields, production: Fields, dialect: str, zone: str
    ) -> Self:
        ours = _column(by, candidate, dialect, zone)
        if by.ingestion_time and isinstance(ours, TimeColumn):
            # dbt moves the column's value, read as UTC, into this pseudocolumn.
            moved = replace(ours, sql="_PARTITIONTIME", kind=Kind.INSTANT, zone="UTC")
            ours = replace(ours, zone="UTC") if ours.kind is Kind.INSTANT else ours
            return cls(ours, moved if production else None)
        theirs = _column(by, production, dialect, zone)
        alike = ours and theirs and ours.granularity == theirs.granularity
        return cls(ours, theirs if alike else None)


def without_newest(column: PartitionColumn, count: int, table: str, now: datetime) -> str:
    """A condition that leaves out a table's newest partitions, and those in the future."""
    number = column.number_sql()
    newest = (
        f"(SELECT MAX({number}) FROM {table} AS certify__all WHERE {column.not_in_future(now)})"
    )
    return f"COALESCE({number} <= {newest} - {count}, TRUE)"


def _column(by: Partitioning, fields: Fields, dialect: str, zone: str) -> PartitionColumn | None:
    field = fields.get(by.column.lower())
    if not field:
        return None
    name, kind = quoted(field.name, dialect), kind_of(field.type, dialect)
    if kind is Kind.INTEGER:
        span = by.integer_range
        return RangeColumn(name, *span) if span and span[2] > 0 else None
    if kind not in DATES or by.granularity not in (*_STEPS, *_MONTHS):
        return None
    has_no_hours = kind is Kind.DATE and by.granularity == "hour"
    return TimeColumn(name, dialect, kind, "day" if has_no_hours else by.granularity, zone)
