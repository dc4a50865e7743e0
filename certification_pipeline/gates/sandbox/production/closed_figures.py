"""A relation's figures in closed periods, taken as each close took them, and their verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

from certification_pipeline.compare import Digester, Layout, Rows, day_of, merged, since_sql
from certification_pipeline.compare.kinds import DATES
from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import today_in
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.report.digest import WHOLE_ROW, Digest
from certification_pipeline.report.periods import (
    Code,
    Figures,
    Method,
    ModelClose,
    Period,
    PeriodCheck,
)
from certification_pipeline.sql.queries import filtered, quoted, table
from certification_pipeline.warehouses.base import (
    Answers,
    Field,
    Plan,
    Probe,
    Session,
    Warehouse,
    answer_to,
)


@dataclass(frozen=True, eq=False)
class Closed:
    """One model's close of one period."""

    period: Period
    close: str
    record: ModelClose
    names: Sequence[str] = ()
    """The unique ids that the model has had, newest first."""
    cleared: Code | None = None
    """The latest code that is known to restate nothing. None once the period has expired."""


@dataclass(frozen=True)
class Recoded:
    """Periods that were closed under other code than this, with both versions compiled."""

    periods: Sequence[Closed]
    code: Code
    changed: frozenset[str]
    """The nodes whose code differs."""
    after: Project
    before: tuple[Project, Model] | Inconclusive


@dataclass(frozen=True)
class Found:
    """A period's rows in some relation."""

    digest: Digest
    lost: tuple[str, ...] = ()
    """The closed columns that it does not have."""
    fields: Sequence[Field] = ()

    def equals(self, earlier: Digest) -> bool:
        return not self.lost and self.digest.matches(earlier)

    def changed_columns(self, earlier: Digest) -> tuple[str, ...]:
        changed = [*self.lost, *earlier.changed_columns(self.digest)]
        return as_spelt([name for name in changed if name != WHOLE_ROW], self.fields)


@dataclass(frozen=True)
class Reading:
    """It costs one statement, however many the periods are."""

    rows: Rows
    periods: Sequence[Closed]
    dialect: str

    @cached_property
    def probes(self) -> tuple[Probe, ...]:
        parts = [
            f"SELECT {at} AS part, slice_text, sums FROM ({digester.probe.sql}) AS certify__{at}"
            for at, (digester, _) in enumerate(self._parts)
        ]
        return (Probe("\nUNION ALL\n".join(parts), many=True),) if parts else ()

    def read(self, answers: Answers) -> dict[Closed, Found]:
        """Raises the probe's trouble, if it had any."""
        rows = [row for probe in self.probes for row in answer_to(probe, answers).rows]
        digests: dict[Closed, Digest] = {}
        for at, (digester, alike) in enumerate(self._parts):
            days = digester.digests(row for row in rows if int(row["part"]) == at)
            digests |= {each: within(each.period, days, digester.layout) for each in alike}
        return {
            each: Found(digests.get(each, Digest()), self._lost(each), self.rows.fields)
            for each in self.periods
        }

    @cached_property
    def _parts(self) -> list[tuple[Digester, list[Closed]]]:
        """Periods that were closed in the same way share one pass over the rows."""
        groups = defaultdict(list)
        for each in self.periods:
            if self.rows.has(each.record.method.period_column, DATES, self.dialect):
                groups[each.record.method, frozenset(each.record.digests)].append(each)
        parts = []
        for (method, columns), alike in groups.items():
            span = spanning(self.rows, method, [each.period for each in alike], self.dialect)
            rows = Rows(filtered(self.rows.source, span), self.rows.fields)
            newer = self.rows.by_name.keys() - columns
            parts.append((Digester(rows, layout_for(method), self.dialect, newer), alike))
        return parts

    def _lost(self, closed: Closed) -> tuple[str, ...]:
        lost = closed.record.digests.keys() - {WHOLE_ROW, *self.rows.by_name}
        if not self.rows.has(period := closed.record.method.period_column, DATES, self.dialect):
            lost.add(period.lower())
        return tuple(sorted(lost))


def check_production(
    node: Node, periods: Sequence[Closed], warehouse: Warehouse, session: Session, now: datetime
) -> dict[Closed, PeriodCheck]:
    """A table that is gone has no rows."""
    reading = Reading(production_rows(node, warehouse, session), periods, warehouse.dialect)
    found = reading.read(session.run(Plan(probes=reading.probes)) if reading.probes else {})
    return {closed: _verdict(closed, rows, node, now) for closed, rows in found.items()}


def _verdict(closed: Closed, found: Found, node: Node, now: datetime) -> PeriodCheck:
    recorded = closed.record.digest
    check = PeriodCheck(period=closed.period.name, close=closed.close, found="same")
    if found.equals(recorded):
        return check
    kept = node.config.get("partition_expiration_days") if isinstance(node, Model) else None
    # Partitions expire by UTC's days, and the period may begin on the day before its first.
    start = datetime.combine(closed.period.first, time(), ZoneInfo(closed.record.method.time_zone))
    age = (today_in("UTC", now) - start.astimezone(UTC).date()).days
    if kept and age >= float(kept) and found.digest.rows < recorded.rows and not found.lost:
        return check.model_copy(update={"found": "expired"})
    columns, figures = found.changed_columns(recorded), Figures.of(found.digest)
    return check.model_copy(update={"found": "changed", "changed_columns": columns, "now": figures})


def production_rows(node: Node, warehouse: Warehouse, session: Session) -> Rows:
    """With no fields if there is no such table."""
    dialect, by = warehouse.dialect, node.partitioning
    rows = Rows(table(node.relation, dialect), session.columns(node.relation) or ())
    if not (by and rows.fields and warehouse.bills):
        return rows
    column = quoted(by.column, dialect)
    if by.ingestion_time and by.column.lower() not in rows.by_name:
        moved = Field(by.column, (by.data_type or "date").upper())
        source = f"(SELECT *, CAST(_PARTITIONTIME AS {moved.type}) AS {column} FROM {rows.source})"
        rows = Rows(source, [*rows.fields, moved])
    if not (by.integer_range or rows.has(by.column, DATES, dialect)):
        return rows
    # It keeps every row, and still satisfies `require_partition_filter`.
    every_row = f"{column} >= {-(2**63) if by.integer_range else repr('0001-01-01')}"
    return Rows(filtered(rows.source, f"{every_row} OR {column} IS NULL"), rows.fields)


def spanning(rows: Rows, method: Method, periods: Sequence[Period], dialect: str) -> str:
    """Whether a row lies between the first of these periods' days and the last."""
    column, zone = rows[method.period_column], method.time_zone
    first, end = min(p.first for p in periods), max(p.last for p in periods) + timedelta(1)
    since, beyond = (since_sql(column, day, zone, dialect) for day in (first, end))
    return f"{since} AND NOT ({beyond})"


def within(period: Period, days: Mapping[str, Digest], layout: Layout) -> Digest:
    return merged({name: day for name, day in days.items() if period.holds(day_of(name))}, layout)


def as_spelt(names: Sequence[str], fields: Sequence[Field]) -> tuple[str, ...]:
    """A digest knows its columns in lower case."""
    spelt = {field.name.lower(): field.name for field in fields}
    return tuple(spelt.get(name, name) for name in names)


def layout_for(method: Method) -> Layout:
    parts = method.additive, method.semi_additive
    return Layout(method.key, method.period_column, method.time_zone, *parts)
