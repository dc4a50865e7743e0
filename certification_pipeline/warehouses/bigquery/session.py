"""One model's jobs."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from urllib.parse import urlencode

from google.cloud.bigquery import QueryJob, QueryJobConfig, ScriptOptions

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.nodes import Column, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Job, Script
from certification_pipeline.warehouses.base import (
    Answers,
    Assignment,
    Fault,
    Field,
    Plan,
    QueryError,
    Receipt,
    Table,
    building,
)
from certification_pipeline.warehouses.bigquery import script
from certification_pipeline.warehouses.bigquery.api import Api
from certification_pipeline.warehouses.bigquery.cap import Cap
from certification_pipeline.warehouses.bigquery.errors import doubt, trouble_of
from certification_pipeline.warehouses.bigquery.estimates import Estimate, was_filtered
from certification_pipeline.warehouses.bigquery.permissions import Permissions
from certification_pipeline.warehouses.bigquery.planning import Planned, Planner
from certification_pipeline.warehouses.bigquery.profile import Profile
from certification_pipeline.warehouses.bigquery.resource import Resource
from certification_pipeline.warehouses.bigquery.results import read_answers
from certification_pipeline.warehouses.bigquery.schema import Contract, fields
from certification_pipeline.warehouses.bigquery.text import (
    quoted,
    require_enclosed,
    require_temp_function,
)
from certification_pipeline.warehouses.faults import mismatches, untyped_columns

_FILTERED = (
    "Row-level security or data masking applied: the tests saw only what this identity may see."
)
_NO_FIGURE = "BigQuery did not say what a job billed, so all that it was allowed counts as spent."
_BRIEF = "To stay under 1 MB, the script fetches no samples and repeats no test alone."
_LEFT_OUT = "What only informs, such as the comparison with production, did not all fit the cap."


class BigQuerySession:
    def __init__(
        self, api: Api, profile: Profile, permissions: Permissions, assignment: Assignment
    ) -> None:
        self._api = api
        self._profile = profile
        self._permissions = permissions
        self._assignment = assignment
        self._cap = Cap(assignment.policy, self._size_of)
        self._jobs: dict[str, Job] = {}
        self._scripts: list[Script] = []
        self._admitted: list[Estimate] = []
        self._refused: list[Estimate] = []
        self._notes: list[str] = []
        self._functions: tuple[str, ...] = ()

    def columns(self, relation: Relation) -> tuple[Field, ...] | None:
        name = Resource.of(relation, self._profile.project)
        if name in name.with_containers:
            table = self._api.table(name)
            return fields(table.schema) if table else None
        with suppress(QueryError):  # a wildcard or one of BigQuery's own views
            return fields(self._dry_run(f"SELECT * FROM {quoted(str(name))} LIMIT 0").schema or ())
        return None

    def has_function(self, relation: Relation) -> bool:
        return self._api.has_routine(Resource.of(relation, self._profile.project))

    def built_at(self, relation: Relation) -> datetime | None:
        name = Resource.of(relation, self._profile.project)
        table = self._api.table(name) if name in name.with_containers else None
        return table.modified if table and table.table_type == "TABLE" else None

    def describe(self, table: Table, after: Sequence[Table] = ()) -> tuple[Field, ...]:
        self._functions = table.setup
        with building(table, "query"):
            return fields(self._dry_run(table.sql).schema or ())

    def faults(self, table: Table, fields: Sequence[Field]) -> tuple[Fault, ...]:
        if not table.contract or untyped_columns(table):
            return tuple(untyped_columns(table))
        return tuple(mismatches(self.describe_contract(table.contract), fields))

    def describe_contract(self, contract: Sequence[Column]) -> tuple[Field, ...]:
        return fields(self._dry_run(Contract(contract).empty_query).schema or ())

    def newest(self, sql: str) -> date | datetime | int | None:
        estimate = Estimate.of(self._dry_run(sql))
        self._admit(estimate, "Finding production's newest partition")
        allowance = min(self._cap.left, max(2 * estimate.at_least, self._cap.left // 10))
        job = self._submit("newest partition", sql, sql, estimate, allowance)
        if job.error_result:
            raise trouble_of(job.error_result, saw_data=True)
        value: date | datetime | int | None
        [value] = self._api.rows(job)[0].values()
        return value

    def run(self, plan: Plan) -> Answers:
        planned = self._plan(plan)
        self._admit(planned.estimate, "Building and testing the model")
        left = self._cap.left
        job = self._submit("tests", self._script(planned), repr(plan), planned.estimate, left)
        children = self._api.children(job)
        if any(map(was_filtered, children)):
            self._notes.append(_FILTERED)
        return read_answers(self._api, job, children, planned, left)

    def preview(self, plan: Plan) -> None:
        planned = self._plan(plan)
        sql = self._with_functions(self._script(planned))
        self._scripts.append(Script(sql=sql, bytes_estimated=planned.estimate.figure))
        self._notes += [f"A test was left out: {why}" for why in planned.refused.values()]
        self._admit(planned.estimate, "Building and testing the model")

    def receipt(self) -> Receipt:
        estimates = [*self._admitted, *self._refused]
        has_hidden_bill = any(job.bytes_billed is None for job in self._jobs.values())
        return Receipt(
            access=self._permissions.access(),
            jobs=tuple(self._jobs.values()),
            scripts=tuple(self._scripts),
            bytes_estimated=sum(estimates, Estimate(0)).figure if estimates else None,
            bytes_billed=self._cap.spent,
            notes=tuple(dict.fromkeys(self._notes + [_NO_FIGURE] * has_hidden_bill)),
        )

    def _plan(self, plan: Plan) -> Planned:
        self._functions = plan.tables[0].setup
        planner = Planner(plan, self._dry_run)
        planner.add_required()
        if self._cap.allows(planner.planned.estimate) and not planner.add_optional(
            self._cap.allows
        ):
            self._notes.append(_LEFT_OUT)
        return planner.planned

    def _script(self, planned: Planned) -> str:
        parts = planned.candidate, planned.definitions, planned.batches, self._cap.left
        for brief in (False, True):
            sql = script.write(*parts, brief=brief)
            if len(self._with_functions(sql)) <= script.MAX_CHARACTERS:
                self._notes += [_BRIEF] * brief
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

    def _dry_run(self, sql: str) -> QueryJob:
        require_enclosed(sql)
        try:
            job = self._api.dry_run(self._with_functions(sql))
        except QueryError as error:
            line = (error.line or 0) - self._with_functions("").count("\n")
            error.line = line if line > 0 else None
            raise
        if job.statement_type == "SCRIPT" and self._functions:
            raise Inconclusive(
                Reason.NO_SCHEMA, "BigQuery did not analyse the SQL after `sql_header`."
            )
        if job.statement_type != "SELECT":
            raise QueryError("It is not a single query.", saw_data=False)
        if was_filtered(job):
            self._notes.append(_FILTERED)
        return job

    def _with_functions(self, sql: str) -> str:
        for function in self._functions:
            require_temp_function(function)
        return "".join(f"{function}\n;\n" for function in self._functions) + sql

    def _submit(
        self, purpose: str, sql: str, work: str, estimate: Estimate, allowance: int
    ) -> QueryJob:
        """The job's id follows from the run and the `work`, so a repeat finds the first job."""
        identity = repr((self._assignment.model, self._functions, work))
        digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
        job_id = f"certify_{self._assignment.run_id}_{digest}"
        config = QueryJobConfig(
            maximum_bytes_billed=allowance,
            script_options=ScriptOptions(statement_byte_budget=allowance),
        )
        if self._profile.reservation:
            config.reservation = self._profile.reservation

        def record(job: QueryJob | None) -> None:
            project, place = self._profile.billing_project, f"bq:{self._api.location}:{job_id}"
            page = urlencode({"project": project, "j": place, "page": "queryresults"}, safe=":")
            self._jobs[job_id] = Job(
                id=job_id,
                purpose=purpose,
                url=f"https://console.cloud.google.com/bigquery?{page}",
                bytes_estimated=estimate.figure,
                bytes_billed=job.total_bytes_billed if job and job.state == "DONE" else None,
            )

        try:
            return self._api.run(self._with_functions(sql), config, job_id, record)
        except Inconclusive as why:
            if why.code in (
                Reason.CONNECTION_LOST,
                Reason.BACKEND_ERROR,
            ):  # it may have got through
                record(None)
            raise
        finally:
            if job := self._jobs.get(job_id):
                self._cap.spent += allowance if job.bytes_billed is None else job.bytes_billed

    def _size_of(self, table: Resource) -> int | None:
        with suppress(Inconclusive):
            found = self._api.table(table)
            return found.num_bytes if found else None
        return None
