"""The row counts of what a rebuild read, and digests that tell a later close which has moved."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from certification_pipeline.compare import Digester, Layout, Rows, day_of, merged
from certification_pipeline.compare.kinds import DATES
from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.nodes import Node
from certification_pipeline.report.digest import Digest
from certification_pipeline.report.periods import Method, Period, Source
from certification_pipeline.warehouses.base import Answers, Probe, QueryError


@dataclass(frozen=True)
class SourceCount:
    node: Node
    rows: Rows
    layout: Layout
    dialect: str

    @classmethod
    def of(cls, node: Node, rows: Rows, method: Method, dialect: str) -> Self:
        """Its rows are dated by `event_time`, by the model's period column, or by its only date."""
        dates = [name for name in rows.by_name if rows.has(name, DATES, dialect)]
        named = [node.partitioning.column if node.partitioning else "", method.period_column]
        columns = [name for name in named if name.lower() in dates] + dates * (len(dates) == 1)
        column = rows[columns[0]].name if columns else None
        return cls(node, rows, Layout(period=column, time_zone=method.time_zone), dialect)

    @property
    def probes(self) -> list[Probe]:
        """The count first, since it is the cheaper, and either is left out if it does not fit."""
        return [each.probe for each in self._digesters] if self.rows.fields else []

    def read(self, answers: Answers, period: Period) -> Source:
        counts, digests = (_answer(each, answers) for each in self._digesters)
        source = Source(subject=self.node.unique_id, relation=str(self.node.relation))
        if counts is None:
            return source
        inside = sum(each.rows for name, each in counts.items() if period.holds(day_of(name)))
        return source.model_copy(
            update={
                "rows": sum(each.rows for each in counts.values()),
                "period_column": self.layout.period,
                "rows_in_period": inside if self.layout.period else None,
                "digest": None if digests is None else self._through(period, digests),
            }
        )

    @cached_property
    def _digesters(self) -> list[Digester]:
        return [
            Digester(self.rows, self.layout, self.dialect, totals_only=only, optional=True)
            for only in (True, False)
        ]

    def _through(self, period: Period, days: dict[str, Digest]) -> str:
        """Later rows are left out, or every source that is still loaded would seem a cause."""
        earlier = {n: each for n, each in days.items() if (day_of(n) or period.last) <= period.last}
        return hashlib.sha256(merged(earlier, self.layout).model_dump_json().encode()).hexdigest()


def _answer(digester: Digester, answers: Answers) -> dict[str, Digest] | None:
    with suppress(Inconclusive, QueryError):
        return digester.read(answers)
    return None
