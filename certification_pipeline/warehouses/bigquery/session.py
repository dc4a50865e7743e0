"""One assignment's jobs."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

from google.cloud import bigquery
from google.cloud.bigquery import ConnectionProperty, QueryJob, QueryJobConfig, ScriptOptions

from certification_pipeline import logs
from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.nodes import Column, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Job, Script
from certification_pipeline.warehouses.base import (
    Answer,
    Answers,
    Assignment,
    Fault,
    Field,
    Plan,
    Probe,
    QueryError,
    Receipt,
    Table,
)
from certification_pipeline.warehouses.bigquery import faults, results, schema, script
from certification_pipeline.warehouses.bigquery.api import Api
from certification_pipeline.warehouses.bigquery.billing import Cap, Estimate, was_filtered
from certification_pipeline.warehouses.bigquery.dry_runs import DryRuns, StandIns
from certification_pipeline.warehouses.bigquery.errors import Trouble, doubt, trouble_of
from certification_pipeline.warehouses.bigquery.permissions import Permissions
from certification_pipeline.warehouses.bigquery.planning import Planner
from certification_pipeline.warehouses.bigquery.profile import Profile
from certification_pipeline.warehouses.bigquery.resource import Resource
from certification_pipeline.warehouses.bigquery.script import Batch, Shares, Task, total
from certification_pipeline.warehouses.bigquery.setup import with_max_partition
from certification_pipeline.warehouses.bigquery.spelling import quoted

_FILTERED = (
    "Row-level security or data masking applied: the tests saw only what this identity may see."
)
_NO_FIGURE = "BigQuery did not say what a job billed, so all that it was allowed counts as spent."
_BRIEF = "To stay {}, the script fetches no samples and repeats no test alone."
_LEFT_OUT = "What only informs, such as the comparison with production, did not all fit the cap."


class BigQuerySession:
    def __init__(
        self,
        api: Api,
        profile: Profile,
        permissions: Permissions,
        assignment: Assignment,
        compiling: Receipt,
    ) -> None:
        self._api = api
        self._profile = profile
        self._permissions = permissions
        self._assignment = assignment
        self._dry_runs = DryRuns(api)
        self._cap = Cap(assignment.policy, self._size_of, compiling.bytes_billed)
        self._compiling = compiling.jobs
        self._jobs: dict[str, Job] = {}
        self._session_id: str | None = None
        """BigQuery's own session, which keeps the temp tables from one script to the next."""
        self._kept: StandIns = {}
        self._scripts: list[Script] = []
        self._admitted: list[Estimate] = []
        self._refused: list[Estimate] = []
        self._notes: list[str] = []

    def columns(self, relation: Relation) -> tuple[Field, ...] | None:
        name = self._resource(relation)
        if name.is_real:
            table = self._api.table(name)
            return schema.fields(table.schema) if table else None
        with suppress(QueryError):
            job = self._dry_runs.of(f"SELECT * FROM {quoted(str(name))} LIMIT 0", {})
            return schema.fields(job.schema or ())
        return None

    def has_function(self, relation: Relation) -> bool:
        return self._api.has_routine(self._resource(relation))

    def built_at(self, relation: Relation) -> datetime | None:
        table = self._stored(relation)
        return table.modified if table else None

    def as_of(self, relation: Relation, time: datetime) -> str | None:
        table = self._stored(relation)
        # Rows that are streamed in do not move `modified`.
        if not table or (table.modified and table.modified <= time and not table.streaming_buffer):
            return None
        name = quoted(*self._resource(relation))
        return f"(SELECT * FROM {name} FOR SYSTEM_TIME AS OF TIMESTAMP '{time.isoformat(' ')}')"

    def describe(self, table: Table, after: Sequence[Table] = ()) -> tuple[Field, ...]:
        table = replace(table, setup=with_max_partition(table))
        job = self._dry_runs.of_table(table, self._dry_runs.stand_ins(after, self._kept))
        return schema.fields(job.schema or ())

    def faults(
        self, table: Table, fields: Sequence[Field], macros: Collection[str] = ()
    ) -> tuple[Fault, ...]:
        return tuple(faults.find(table, fields, macros, self._dry_runs))

    def describe_contract(self, contract: Sequence[Column]) -> tuple[Field, ...]:
        no_rows = schema.Contract(Table("", "", tuple(contract))).no_rows
        return schema.fields(self._dry_runs.of(no_rows, {}).schema or ())

    def newest(self, sql: str) -> date | datetime | int | None:
        estimate = Estimate.of(self._dry_runs.of(sql, {}))
        self._admit(estimate, "Finding production's newest partition")
        allowance = min(self._cap.left, max(2 * estimate.at_least, self._cap.left // 10))
        config = QueryJobConfig(maximum_bytes_billed=allowance)
        job = self._submit("newest partition", sql, sql, estimate, config)
        if job.error_result:
            raise trouble_of(job.error_result, saw_data=True)
        value: date | datetime | int | None
        [[value]] = self._api.columns(job).values()
        return value

    def run(self, plan: Plan) -> Answers:
        planner = self._plan(plan)
        answers: dict[Probe, Answer | Trouble] = dict(planner.refused)
        if not (pending := planner.tasks):
            return answers
        self._admit(total(pending), "Building and testing the model")
        fits = script.fits_one_script(pending, self._cap.left)
        is_split = plan.keep or bool(self._kept) or not fits
        try:
            while pending and self._cap.allows(pending[0].estimate):
                done, answered = self._run_script(plan, pending, is_split=is_split)
                answers |= answered
                pending = pending[done:]
                if not is_split or not done:
                    break
            if plan.keep and all(isinstance(task, Batch) for task in pending):
                self._kept = self._dry_runs.stand_ins(plan.tables, self._kept)
        finally:
            if not self._kept:
                self.close()
        for task in pending:
            if not isinstance(task, Batch):
                raise doubt(Reason.CAP_EXCEEDED)
            answers |= {question.probe: doubt(Reason.CAP_EXCEEDED) for question in task.questions}
        return answers

    def preview(self, plan: Plan) -> None:
        planner = self._plan(plan)
        if tasks := planner.tasks:
            whole = replace(Shares.of(tasks, self._cap.left), tasks=tasks)
            sql = self._script(whole, plan.tables)
            self._scripts.append(Script(sql=sql, bytes_estimated=total(tasks).figure))
        self._notes += [f"A test was left out: {why}" for why in planner.refused.values()]
        self._admit(total(tasks), "Building and testing the model")

    def receipt(self) -> Receipt:
        estimates = [*self._admitted, *self._refused]
        jobs = (*self._compiling, *self._jobs.values())
        notes = [_FILTERED] * self._dry_runs.saw_filtered_data + self._notes
        notes += [_NO_FIGURE for job in jobs if job.bytes_billed is None]
        return Receipt(
            access=self._permissions.access(),
            jobs=jobs,
            scripts=tuple(self._scripts),
            bytes_estimated=sum(estimates, Estimate(0)).figure if estimates else None,
            bytes_billed=self._cap.spent,
            notes=tuple(dict.fromkeys(notes)),
        )

    def close(self) -> None:
        """Ends BigQuery's own session, if there is one, and its temp tables with it."""
        if self._session_id:
            self._api.end_session(self._session_id)
            self._session_id = None

    def _resource(self, relation: Relation) -> Resource:
        return Resource.of(relation, self._profile.project)

    def _stored(self, relation: Relation) -> bigquery.Table | None:
        """Not a view, a wildcard or an external table, of which BigQuery keeps no history."""
        name = self._resource(relation)
        table = self._api.table(name) if name.is_real else None
        return table if table and table.table_type == "TABLE" else None

    def _plan(self, plan: Plan) -> Planner:
        with logs.step("Estimating the plan"):
            planner, fits = Planner(plan, self._dry_runs, self._kept), self._cap.allows
            if fits(total(planner.tasks)) and not planner.add_optional(fits):
                self._notes.append(_LEFT_OUT)
        return planner

    def _run_script(
        self, plan: Plan, pending: Sequence[Task], *, is_split: bool
    ) -> tuple[int, Answers]:
        shares = Shares.of(pending, self._cap.left)
        config = QueryJobConfig(
            maximum_bytes_billed=self._cap.left,
            script_options=ScriptOptions(statement_byte_budget=shares.share),
        )
        if self._session_id:
            config.connection_properties = [ConnectionProperty("session_id", self._session_id)]
        elif is_split:
            config.create_session = True
        sql = self._script(shares, () if is_split else plan.tables)
        job = self._submit("tests", sql, repr(plan), total(shares.tasks), config)
        children = self._api.children(job)
        self._notes += [_FILTERED for child in children if was_filtered(child)]
        return results.read(self._api, job, children, shares)

    def _script(self, shares: Shares, dropped: Sequence[Table]) -> str:
        is_hidden = shares.room is None
        for brief in (is_hidden, True):
            sql = script.write(shares, dropped, brief=brief)
            if len(sql) <= script.MAX_CHARACTERS:
                limit = "under the cap while its bill is hidden" if is_hidden else "under 1 MB"
                self._notes += [_BRIEF.format(limit)] * brief
                return sql
        raise doubt(Reason.RESOURCES_EXCEEDED, "With its tests, the model is over 1 MB of SQL.")

    def _admit(self, estimate: Estimate, what: str) -> None:
        """The last checks before a billed job."""
        self._refused = [estimate]
        self._cap.require(estimate, what)
        # Only a dry run shows the tables behind views, and those whose names were typed.
        listed = self._assignment.policy.permission_scope
        self._permissions.require_read_only(self._api, estimate.tables, listed)
        self._admitted.append(self._refused.pop())

    def _submit(
        self, purpose: str, sql: str, work: str, estimate: Estimate, config: QueryJobConfig
    ) -> QueryJob:
        """The job's id follows from the run and the `work`, so a restart finds the first job."""
        identity = repr((self._assignment.model, len(self._jobs), work))
        digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
        job_id = f"certify_{self._assignment.run_id}_{digest}"
        if self._profile.reservation:
            config.reservation = self._profile.reservation

        def record(job: QueryJob | None) -> None:
            is_billed = job and job.state == "DONE" and not estimate.hidden
            self._jobs[job_id] = Job(
                id=job_id,
                purpose=purpose,
                url=self._profile.job_url(job_id, self._api.location),
                bytes_estimated=estimate.figure,
                bytes_billed=job.total_bytes_billed if job and is_billed else None,
            )
            if job and job.session_info:
                self._session_id = job.session_info.session_id

        try:
            with logs.step(f"Running the job for the {purpose}"):
                return self._api.run(sql, config, job_id, record)
        except Inconclusive as why:
            if why.code in (Reason.CONNECTION_LOST, Reason.BACKEND_ERROR):
                record(None)  # it may have got through
            raise
        finally:
            if job := self._jobs.get(job_id):
                billed = job.bytes_billed
                self._cap.spent += config.maximum_bytes_billed if billed is None else billed

    def _size_of(self, table: Resource) -> int | None:
        with suppress(Inconclusive):
            found = self._api.table(table)
            return found.num_bytes if found else None
        return None
