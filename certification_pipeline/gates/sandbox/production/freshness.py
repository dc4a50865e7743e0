"""Whether the production table is still being loaded."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Self

from sqlglot import exp

from certification_pipeline.compare import Digester, Layout, Rows, day_of, layout_of
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.production.table import about_production
from certification_pipeline.gates.sandbox.sides import Side
from certification_pipeline.gates.sandbox.window import TimeColumn
from certification_pipeline.project.nodes import Freshness, Node
from certification_pipeline.rules import rule
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.sql.queries import Query, table
from certification_pipeline.warehouses.base import Answer, Answers, Probe, QueryError
from certification_pipeline.words import counted

_FRESH = Evidence(claims={"production_fresh": "held"})


@dataclass(frozen=True)
class FreshnessCheck:
    """By the newest partition, else by the period column, else by what the sources declare."""

    sandbox: Sandbox
    extent: Extent
    days: Digester | None = None
    sources: Mapping[str, Probe | None] = field(default_factory=dict)

    @classmethod
    def of(cls, sandbox: Sandbox, side: Side, extent: Extent) -> Self:
        if isinstance(extent.partitions.production, TimeColumn):
            return cls(sandbox, extent)
        rows, zone = Rows(side.whole, list(side.fields.values())), sandbox.policy.sandbox.time_zone
        if period := layout_of(sandbox.model, rows.fields, sandbox.dialect, zone).period:
            layout = Layout(period=period, time_zone=zone)
            return cls(sandbox, extent, Digester(rows, layout, sandbox.dialect, totals_only=True))
        project = sandbox.project
        above = [
            project.nodes.get(key) for key in sorted(project.ancestors([sandbox.model.unique_id]))
        ]
        sources = {
            node.unique_id: _loaded_at(node, node.freshness, sandbox.dialect)
            for node in above
            if node and node.freshness and (node.freshness.error_after or node.freshness.warn_after)
        }
        return cls(sandbox, extent, sources=sources)

    @property
    def probes(self) -> list[Probe]:
        return [self.days.probe] if self.days else list(filter(None, self.sources.values()))

    def judge(self, answers: Answers, *, is_up_to_date: bool) -> Evidence:
        """`is_up_to_date` says that the table is what its inputs give now."""
        if isinstance(column := self.extent.partitions.production, TimeColumn):
            return self._by_partition(column)
        if self.days:
            return self._by_period(sorted(filter(None, map(day_of, self.days.read(answers)))))
        verdicts = [self._by_source(key, answers) for key in self.sources]
        if stale := [verdict for verdict in verdicts if verdict.findings]:
            return sum(stale, Evidence())
        is_known = verdicts and all(verdict.claims for verdict in verdicts)
        return _FRESH if is_known and is_up_to_date else Evidence()

    def _by_partition(self, column: TimeColumn) -> Evidence:
        sandbox, newest = self.sandbox, self.extent.newest
        allowed = sandbox.policy.sandbox.max_stale_partitions
        if newest is None:
            return stale_data(sandbox, "has no partition up to today.")
        if (age := column.number(sandbox.run.now) - newest) <= allowed:
            return _FRESH
        since = f"{column.first_value(newest)}, {counted(age, column.granularity)} ago"
        return stale_data(sandbox, f"has no partition after {since}. The policy allows {allowed}.")

    def _by_period(self, days: list[date]) -> Evidence:
        """A table's own step, the mean gap between its dates, stands in for a partition."""
        sandbox, today = self.sandbox, self.sandbox.today
        if not (past := [day for day in days if day <= today]):
            return Evidence()
        step = max(1, (past[-1] - past[0]).days // max(1, len(past) - 1))
        allowed, age = sandbox.policy.sandbox.max_stale_partitions * step, (today - past[-1]).days
        if age <= allowed:
            return _FRESH
        if len(past) == 1 and not sandbox.model.meta.get("period_column"):
            return Evidence()  # one date shows no rhythm that could have stopped
        since = f"{past[-1]}, {counted(age, 'day')} ago"
        return stale_data(sandbox, f"has no row after {since}. The policy allows {allowed}.")

    def _by_source(self, key: str, answers: Answers) -> Evidence:
        sandbox, probe = self.sandbox, self.sources[key]
        source, loaded = sandbox.project.nodes[key], None
        assert source.freshness
        if probe is None:
            with suppress(Inconclusive, QueryError):
                loaded = sandbox.session.built_at(source.relation)
        elif isinstance(answer := answers.get(probe), Answer):
            with suppress(ValueError):
                loaded = datetime.fromisoformat(answer.row["loaded_at"] or "")
        if loaded is None:
            return Evidence()
        age = sandbox.run.now - (loaded if loaded.tzinfo else loaded.replace(tzinfo=UTC))
        declared = source.freshness
        for key, limit in (
            ("error_after", declared.error_after),
            ("warn_after", declared.warn_after),
        ):
            if limit and age > limit:
                problem = (
                    f"rests on {source.name}, which was last loaded {_span(age)} ago."
                    f" Its `{key}` is {_span(limit)}."
                )
                return stale_data(sandbox, problem, blocks=key == "error_after")
        return _FRESH


@rule("sandbox")
def stale_data(sandbox: Sandbox, problem: str, *, blocks: bool = True) -> Evidence:
    """The production table's newest partition is at most `sandbox.max_stale_partitions` old. A
    table with no partitions is judged by its period column, where the mean gap between its dates
    counts as one partition. With no period column, the freshness that its sources declare decides.
    In a rehearsal this is only a warning.

    A table that has stopped loading passes every test, and still gives wrong totals.

    Restart the job that builds the table or loads its sources. If it loads rarely by design, raise
    `sandbox.max_stale_partitions` for it under `overrides`.
    """
    found = about_production(stale_data, sandbox, problem)
    if not blocks:
        return Evidence.of([found.model_copy(update={"severity": "warning"})])
    return Evidence(findings=(found,), claims={"production_fresh": "broken"})


def _loaded_at(source: Node, declared: Freshness, dialect: str) -> Probe | None:
    """None where dbt would ask the table's metadata."""
    if not (declared.loaded_at_query or declared.loaded_at_field):
        return None
    where = f" WHERE {declared.filter}\n" if declared.filter else ""
    newest = (
        f"SELECT MAX({declared.loaded_at_field}\n) FROM {table(source.relation, dialect)}{where}"
    )
    try:
        query = Query.of(declared.loaded_at_query or newest, dialect)
    except UnparsedSql:
        return None
    text = exp.DataType.build("TEXT").sql(dialect)
    return Probe(f"SELECT CAST((\n{query}\n) AS {text}) AS loaded_at", optional=True)


def _span(time: timedelta) -> str:
    hours = time // timedelta(hours=1)
    if hours >= 48:
        return counted(time.days, "day")
    return counted(hours, "hour") if hours else counted(time // timedelta(minutes=1), "minute")
