"""Query jobs: dry runs, caps, scripts and their child jobs."""

import re
import time
from dataclasses import dataclass, field
from itertools import count

from certification_pipeline_tests.fakes import googlesql
from certification_pipeline_tests.fakes.bigquery import billing, wire
from certification_pipeline_tests.fakes.bigquery.engine import Session
from certification_pipeline_tests.fakes.bigquery.errors import ApiError
from certification_pipeline_tests.fakes.bigquery.scripting import Interpreter

MAX_QUERY_CHARACTERS = 1024 * 1024


@dataclass
class Job:
    reference: dict
    configuration: dict
    member: str
    parent: "Job | None" = field(default=None, repr=False)
    state: str = "RUNNING"
    session_id: str | None = None
    statement_type: str | None = None
    evaluation_kind: str | None = None
    error: ApiError | None = None
    scans: list = field(default_factory=list)
    billed: int = 0
    columns: list = field(default_factory=list)
    rows: list = field(default_factory=list)
    children: list = field(default_factory=list)
    temp_tables_left: list = field(default_factory=list)
    created: int = field(default_factory=lambda: time.time_ns() // 10**6)

    @property
    def id(self):
        return self.reference.get("jobId")

    @property
    def sql(self):
        return self.configuration["query"]["query"]

    @property
    def dry_run(self):
        return bool(self.configuration.get("dryRun"))

    def resource(self):
        status = {"state": self.state}
        if self.error:
            status |= {"errorResult": self.error.proto, "errors": [self.error.proto]}
        destination = {"projectId": self.reference["projectId"], "datasetId": "_results"}
        query = self.configuration["query"] | {
            "destinationTable": destination | {"tableId": self.id or "none"}
        }
        return {
            "jobReference": self.reference,
            "configuration": self.configuration | {"query": query},
            "user_email": self.member,
            "status": status,
            "statistics": self._statistics(),
        }

    def _statistics(self):
        tables = [scan.table for scan in self.scans]
        query = {
            "statementType": self.statement_type,
            "totalBytesBilled": str(self.billed),
            "referencedTables": [
                t.resource()["tableReference"] for t in tables if t.name.count(".") == 2
            ],
        }
        statistics = {"creationTime": str(self.created), "query": query}
        processed = sum(scan.processed for scan in self.scans)
        if self.dry_run:
            processed = sum(
                int(scan.processed * scan.table.estimate_factor)
                for scan in self.scans
                if not scan.table.external
            )
            external = any(table.external for table in tables)
            query["totalBytesProcessedAccuracy"] = "LOWER_BOUND" if external else "PRECISE"
            query["schema"] = wire.schema(self.columns)
        if any(table.row_filter for table in tables):
            statistics["rowLevelSecurityStatistics"] = {"rowLevelSecurityApplied": True}
            query["totalBytesBilled"] = processed = "0"
        statistics["totalBytesProcessed"] = query["totalBytesProcessed"] = str(processed)
        if self.session_id:
            statistics["sessionInfo"] = {"sessionId": self.session_id}
        if self.children:
            statistics["numChildJobs"] = str(len(self.children))
        if self.parent:
            statistics["parentJobId"] = self.parent.id
            statistics["scriptStatistics"] = {"evaluationKind": self.evaluation_kind}
        return statistics


def validate(job):
    query = job.configuration["query"]
    if query.get("useLegacySql", True):
        raise ApiError("invalidQuery", "Legacy SQL is the default, and is not modelled.")
    if len(job.sql) > MAX_QUERY_CHARACTERS:
        raise ApiError("invalid", "The query is too large.")
    if not re.fullmatch(r"[\w-]{1,1024}", job.id or "none", re.ASCII):
        raise ApiError("invalid", f"Invalid job ID {job.id}")
    for key, value in job.configuration.get("labels", {}).items():
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={value}"):
            raise ApiError("invalid", f'Label "{key}: {value}" has invalid characters.')


def _named(columns):
    """A query's result calls the columns that have no name `f0_`, `f1_` and so on."""
    numbers = count()
    return [
        (f"f{next(numbers)}_" if name.startswith("$") else name, kind) for name, kind in columns
    ]


class Runner:
    """Runs one job. Its cap applies to each statement alone: the worse of the two readings."""

    def __init__(self, job, storage, iam, statement_faults, sessions):
        self._job = job
        self._session = Session(storage, iam, job.member)
        self._session.temp_tables = sessions.get(job.session_id, {})
        self._statement_faults = statement_faults
        self._sessions = sessions

    def dry_run(self):
        statements = list(self._statements())
        while statements[0].kind == "create_function":
            self._session.declare_function(statements.pop(0).text)
        job = self._job
        job.state, job.statement_type = "DONE", "SCRIPT"
        if len(statements) == 1 and statements[0].kind != "begin_end_block":
            above = job.sql.count("\n", 0, job.sql.rindex(statements[0].text))
            prepared = self._session.prepare("\n" * above + statements[0].text)
            if prepared.target is None:
                job.statement_type, job.scans = prepared.statement_type, prepared.scans
                job.columns = _named(prepared.columns)

    def run(self):
        job = self._job
        try:
            *before, last = statements = self._statements()
            if ended := re.fullmatch(r"CALL BQ\.ABORT_SESSION\('(\w+)'\)", job.sql):
                self._sessions.pop(ended[1])
            elif last.kind != "begin_end_block" and all(
                s.kind == "create_function" for s in before
            ):
                for function in before:
                    self._session.declare_function(function.text)
                self._execute(job, last.text)
            else:
                job.statement_type = "SCRIPT"
                self._session.variables["script.bytes_billed"] = "INT64", 0
                Interpreter(self._session, self._run_child).run(statements)
        except ApiError as error:
            job.error = error
        job.state = "DONE"
        job.temp_tables_left = list(self._session.temp_tables)

    def _statements(self):
        try:
            return googlesql.parse_script(self._job.sql)
        except googlesql.Rejected as error:
            raise ApiError("invalidQuery", str(error)) from error

    def _run_child(self, sql, evaluation_kind):
        parent = self._job
        child = Job(
            parent.reference | {"jobId": f"script_job_{parent.id}_{len(parent.children)}"},
            {"query": {"query": sql}, "jobType": "QUERY"},
            parent.member,
            parent,
            state="DONE",
            evaluation_kind=evaluation_kind,
        )
        try:
            self._execute(child, sql)
        except ApiError as error:
            child.error = error
            raise
        finally:
            if evaluation_kind == "STATEMENT" or child.scans or child.error:
                parent.children.append(child)
        parent.billed += child.billed
        parent.scans += child.scans
        shown = [c for c in parent.children if not any(s.table.row_filter for s in c.scans)]
        self._session.variables["script.bytes_billed"] = "INT64", sum(c.billed for c in shown)
        if evaluation_kind == "STATEMENT":
            parent.columns, parent.rows = child.columns, child.rows
        return child.columns, child.rows

    def _execute(self, job, sql):
        prepared = self._session.prepare(sql)
        job.statement_type = prepared.statement_type
        for fragment, error in self._statement_faults.items():
            if fragment in sql:
                raise error
        cost = billing.billed(prepared.scans)
        query = self._job.configuration["query"]
        budget = query.get("scriptOptions", {}).get("statementByteBudget") if job.parent else None
        for limit in filter(None, (query.get("maximumBytesBilled"), budget)):
            if cost > int(limit):
                raise ApiError(
                    "bytesBilledLimitExceeded",
                    f"Query exceeded limit for bytes billed: {limit}. {cost} or higher required.",
                )
        job.rows = self._session.execute(prepared)
        job.columns, job.scans, job.billed = prepared.columns, prepared.scans, cost
