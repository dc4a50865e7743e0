"""Sorts a plan's probes into batches, by free dry runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from google.cloud.bigquery import QueryJob

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.sql.queries import Query
from certification_pipeline.warehouses.base import CANDIDATE, Plan, Probe, QueryError
from certification_pipeline.warehouses.bigquery.errors import Trouble
from certification_pipeline.warehouses.bigquery.estimates import MINIMUM, Estimate
from certification_pipeline.warehouses.bigquery.schema import Contract, declared_type
from certification_pipeline.warehouses.bigquery.script import Batch, Step, together
from certification_pipeline.warehouses.bigquery.text import DIALECT, quoted, require_enclosed

BATCH_SIZE = 60
"""Each statement has a minimum charge, and one with too many subqueries cannot be planned."""

_OF_ONE_QUERY = (
    "wrong_location",
    "access_denied",
    "partition_filter_required",
    "resources_exceeded",
)


@dataclass
class Planned:
    """A plan as BigQuery will run it."""

    candidate: Query
    definitions: str
    build: Estimate
    batches: list[Batch] = field(default_factory=list)
    refused: dict[Probe, Trouble] = field(default_factory=dict)

    @property
    def estimate(self) -> Estimate:
        return sum((batch.estimate for batch in self.batches), self.build)


class Planner:
    """A script's own dry run says nothing. So probes are tried with the candidate as a CTE."""

    def __init__(self, plan: Plan, dry_run: Callable[[str], QueryJob]) -> None:
        self._dry_run = dry_run
        [table] = plan.tables
        require_enclosed(table.sql)
        candidate, definitions = Query.of(table.sql, DIALECT), ""
        if table.contract:
            contract = Contract(table.contract)
            candidate, definitions = candidate.select(contract.selection), contract.definitions
        build = dry_run(str(candidate))
        self.planned = Planned(candidate, definitions, Estimate.of(build))
        nulls = (
            f"CAST(NULL AS {declared_type(f)}) AS {quoted(f.name)}" for f in build.schema or ()
        )
        self._stand_in = Query(f"SELECT {', '.join(nulls)}")
        self._steps = []
        for number, probe in enumerate(dict.fromkeys(plan.probes)):
            try:
                for sql in filter(None, (probe.sql, probe.sample)):
                    require_enclosed(sql)
                self._steps.append(Step(number, probe, Query.of(probe.sql, DIALECT)))
            except QueryError as error:
                self.planned.refused[probe] = error

    def add_required(self) -> None:
        for group in self._groups(optional=False):
            self.planned.batches += self._valid_batches(group)

    def add_optional(self, fits: Callable[[Estimate], bool]) -> bool:
        """Adds those that leave the whole estimate fitting. Whether all did."""
        groups = self._groups(optional=True)
        pending = [batch for group in groups for batch in self._valid_batches(group)]
        complete = True
        while pending:
            batch = pending.pop(0)
            if fits(self.planned.estimate + batch.estimate):
                self.planned.batches.append(batch)
            elif len(batch.steps) > 1:
                pending[:0] = self._halves(batch.steps)
            else:
                complete = False
        return complete

    def _groups(self, *, optional: bool) -> list[Sequence[Step]]:
        steps = [step for step in self._steps if step.probe.optional == optional]
        nestable = [step for step in steps if step.nests]
        groups = [nestable[at : at + BATCH_SIZE] for at in range(0, len(nestable), BATCH_SIZE)]
        return [*groups, *([step] for step in steps if not step.nests)]

    def _valid_batches(self, steps: Sequence[Step]) -> list[Batch]:
        """Halves a group until the probes that BigQuery refuses stand alone."""
        try:
            return [self._batch(steps)]
        except (QueryError, Inconclusive) as trouble:
            if isinstance(trouble, Inconclusive) and trouble.code not in _OF_ONE_QUERY:
                raise
            if len(steps) == 1:
                self.planned.refused[steps[0].probe] = trouble
                return []
        halves = self._halves(steps)
        valid = [step for batch in halves for step in batch.steps]
        return self._valid_batches(valid) if len(halves) > 1 and len(valid) < len(steps) else halves

    def _halves(self, steps: Sequence[Step]) -> list[Batch]:
        middle = len(steps) // 2
        return self._valid_batches(steps[:middle]) + self._valid_batches(steps[middle:])

    def _batch(self, steps: Sequence[Step]) -> Batch:
        reader, build = together(steps), self.planned.build
        try:
            job = self._dry_run(self.planned.candidate.named(CANDIDATE, reader))
            estimate = Estimate.of(job, build.tables)
        except Inconclusive as why:
            if why.code != Reason.RESOURCES_EXCEEDED:
                raise
            # A CTE is planned anew wherever it is read, which the real temp table is not.
            job = self._dry_run(self._stand_in.named(CANDIDATE, reader))
            estimate = Estimate.of(job) + replace(build, at_least=max(build.at_least, MINIMUM))
        return Batch(tuple(steps), tuple(map(declared_type, job.schema or ())), estimate)
