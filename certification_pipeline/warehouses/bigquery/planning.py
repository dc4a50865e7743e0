"""Turns a plan into tasks with estimates, and sorts its probes into batches, by free dry runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import sqlglot
from sqlglot import exp

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.sql.queries import Query
from certification_pipeline.warehouses.base import Plan, Probe, QueryError, Table, building
from certification_pipeline.warehouses.bigquery.billing import MINIMUM, Estimate
from certification_pipeline.warehouses.bigquery.dry_runs import DryRuns, StandIns, mentioned
from certification_pipeline.warehouses.bigquery.errors import Trouble
from certification_pipeline.warehouses.bigquery.schema import Contract, declared_type
from certification_pipeline.warehouses.bigquery.script import (
    Batch,
    Question,
    Task,
    Write,
    together,
    total,
)
from certification_pipeline.warehouses.bigquery.setup import Setup
from certification_pipeline.warehouses.bigquery.spelling import DIALECT, quoted
from certification_pipeline.warehouses.guards import require_enclosed

BATCH_SIZE = 60
"""Each statement has a minimum charge, and one with too many subqueries cannot be planned."""

_OF_ONE_QUERY = (
    Reason.WRONG_LOCATION,
    Reason.ACCESS_DENIED,
    Reason.PARTITION_FILTER_REQUIRED,
    Reason.RESOURCES_EXCEEDED,
)


class Planner:
    """Holds the tasks that the plan needs. `add_optional` adds those that only inform."""

    def __init__(self, plan: Plan, dry_runs: DryRuns, kept: StandIns) -> None:
        self.tasks: list[Task] = []
        self.refused: dict[Probe, Trouble] = {}
        self._dry_runs = dry_runs
        self._stand_ins = kept
        for table in plan.tables:
            self.tasks.append(self._build(table))
            self._stand_ins = dry_runs.stand_ins([table], self._stand_ins)
            self.tasks += [self._edit(table, edit) for edit in table.edits]
        self._questions = list(self._enclosed(plan.probes))
        for group in self._groups(optional=False):
            self.tasks += self._valid_batches(group)

    def add_optional(self, fits: Callable[[Estimate], bool]) -> bool:
        """Adds those that leave the whole estimate fitting. Whether all did."""
        groups = self._groups(optional=True)
        pending = [batch for group in groups for batch in self._valid_batches(group)]
        complete = True
        while pending:
            batch = pending.pop(0)
            if fits(total([*self.tasks, batch])):
                self.tasks.append(batch)
            elif len(batch.questions) > 1:
                pending[:0] = self._halves(batch.questions)
            else:
                complete = False
        return complete

    def _build(self, table: Table) -> Write:
        job = self._dry_runs.of_table(table, self._stand_ins)
        query, definitions = Query.of(table.sql, DIALECT), ""
        if table.is_cast:
            with building(table, "query"):
                contract = Contract(table)
            query, definitions = query.select(contract.selection), f" ({contract.definitions})"
        sql = f"CREATE TEMP TABLE {table.name}{definitions} AS\n{query}"
        estimate = Estimate.of(job, len(mentioned(self._stand_ins, table.sql)))
        return Write(table, "query", sql, Setup.of(table.setup).statements, estimate)

    def _edit(self, table: Table, sql: str) -> Write:
        """A CTE cannot be edited, so only the tables that the edit names are tried."""
        estimate = Estimate(MINIMUM * len(mentioned(self._stand_ins, sql)))
        tree = sqlglot.parse_one(sql, read=DIALECT)
        for name in {tuple(p.name for p in t.parts) for t in tree.find_all(exp.Table) if t.db}:
            with suppress(QueryError, Inconclusive):  # the edit itself will say what is wrong
                estimate += Estimate.of(self._dry_runs.of(f"SELECT 1 FROM {quoted(*name)}", {}))
        return Write(table, "edit", sql, Setup.of(table.setup).statements, estimate)

    def _enclosed(self, probes: Sequence[Probe]) -> Iterator[Question]:
        for number, probe in enumerate(dict.fromkeys(probes)):
            try:
                for sql in filter(None, (probe.sql, probe.sample)):
                    require_enclosed(sql, DIALECT)
                yield Question(number, probe, Query.of(probe.sql, DIALECT))
            except QueryError as error:
                self.refused[probe] = error
            except UnparsedSql:
                self.refused[probe] = QueryError("It is not a single query.", saw_data=False)

    def _groups(self, *, optional: bool) -> list[Sequence[Question]]:
        asked = [each for each in self._questions if each.probe.optional == optional]
        small = [each for each in asked if each.fits_a_variable]
        groups = [small[at : at + BATCH_SIZE] for at in range(0, len(small), BATCH_SIZE)]
        return [*groups, *([each] for each in asked if not each.fits_a_variable)]

    def _valid_batches(self, questions: Sequence[Question]) -> list[Batch]:
        """Halves a group until the probes that BigQuery refuses stand alone."""
        try:
            return [self._batch(questions)]
        except (QueryError, Inconclusive) as trouble:
            if isinstance(trouble, Inconclusive) and trouble.code not in _OF_ONE_QUERY:
                raise
            if len(questions) == 1:
                self.refused[questions[0].probe] = trouble
                return []
        halves = self._halves(questions)
        valid = [question for batch in halves for question in batch.questions]
        is_worth_joining = len(halves) > 1 and len(valid) < len(questions)
        return self._valid_batches(valid) if is_worth_joining else halves

    def _halves(self, questions: Sequence[Question]) -> list[Batch]:
        middle = len(questions) // 2
        return self._valid_batches(questions[:middle]) + self._valid_batches(questions[middle:])

    def _batch(self, questions: Sequence[Question]) -> Batch:
        sql = str(together(questions))
        job = self._dry_runs.of(sql, self._stand_ins)
        estimate = Estimate.of(job, len(mentioned(self._stand_ins, sql)))
        return Batch(tuple(questions), tuple(map(declared_type, job.schema or ())), estimate)
