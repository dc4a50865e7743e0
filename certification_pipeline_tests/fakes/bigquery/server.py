"""The server that tests set up, break on purpose and inspect."""

import json
import threading
import traceback
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from certification_pipeline_tests.fakes.bigquery import api
from certification_pipeline_tests.fakes.bigquery.engine import Session
from certification_pipeline_tests.fakes.bigquery.errors import ApiError
from certification_pipeline_tests.fakes.bigquery.iam import Iam
from certification_pipeline_tests.fakes.bigquery.jobs import Runner
from certification_pipeline_tests.fakes.bigquery.storage import Storage

READER = "certifier@example.com"
_LOADER = "loader@example.com"


@dataclass
class _Fault:
    method: str
    error: ApiError | None
    times: int
    after_acting: bool
    skip: int


class FakeBigQuery:
    """A context manager. READER may run jobs and read everything in `project`."""

    def __init__(self, project="acme-prod", location="EU"):
        self.project = project
        self.location = location
        self.storage = Storage(location)
        self.iam = Iam()
        self.token = self.iam.issue_token(READER)
        self.iam.grant(READER, "jobUser", project)
        self.iam.grant(READER, "dataViewer", project)
        self.iam.grant(_LOADER, "dataViewer", project)
        self.jobs = []
        """Every job that was not a dry run, oldest first."""
        self.dry_runs = []
        self.sessions = {}
        """The temp tables of each session that has not been ended."""
        self.calls = []
        """The name of each method that was called, as in the `api` module, or `dry_run`."""
        self.hold_jobs_with = None
        """A job whose SQL holds this text runs until it is cancelled."""
        self.statement_faults = {}
        """Executing a statement that holds a key raises its ApiError."""
        self.after_each_call = lambda: None
        self._faults = []
        self._bugs = []
        self._lock = threading.RLock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.fake = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self.storage.duckdb.close()
        assert not self._bugs, self._bugs[0]

    @property
    def environment(self):
        return {"CERTIFY_RESOURCE_MANAGER_ENDPOINT": self.url}

    def profile(self, **changes):
        """A dbt target that points here."""
        return {
            "type": "bigquery",
            "method": "oauth-secrets",
            "token": self.token,
            "project": self.project,
            "dataset": "marts",
            "location": self.location,
            "api_endpoint": self.url,
        } | changes

    def add_table(self, name, sql, **options):
        """Make or replace `dataset.table` from a GoogleSQL query. The options are `Table`'s."""
        with self._lock:
            session = Session(self.storage, self.iam, _LOADER)
            session.execute(session.prepare(f"CREATE TEMP TABLE made AS {sql}"))
            table = session.temp_tables["made"]
            table.name = name if name.count(".") == 2 else f"{self.project}.{name}"
            for option, value in options.items():
                assert hasattr(table, option), option
                setattr(table, option, value)
            self.storage.publish(table)
            return table

    def copy_from(self, database):
        """Make a table of each table and view in a DuckDB file."""
        with self._lock:
            self.storage.copy_from(database, self.project)

    def fail(self, method, error, *, times=1, after_acting=False, skip=0):
        """Answer the next calls of a method with an ApiError, or for None drop the connection."""
        self._faults.append(_Fault(method, error, times, after_acting, skip))

    def release(self):
        """Let the jobs that are held run, and hold no more."""
        with self._lock:
            self.hold_jobs_with = None
            for job in self.jobs:
                if job.state == "RUNNING":
                    self.runner(job).run()

    @property
    def scripts(self):
        return [job for job in self.jobs if job.statement_type == "SCRIPT"]

    @property
    def billed(self):
        return sum(job.billed for job in self.jobs)

    def join_session(self, job):
        query = job.configuration["query"]
        properties = {each["key"]: each["value"] for each in query.get("connectionProperties", ())}
        job.session_id = properties.get("session_id")
        if query.get("createSession"):
            job.session_id = f"session_of_{job.id}"
            self.sessions[job.session_id] = {}
        if job.session_id and job.session_id not in self.sessions:
            raise ApiError("invalid", f"Session {job.session_id} has expired or does not exist.")

    def runner(self, job):
        return Runner(job, self.storage, self.iam, self.statement_faults, self.sessions)

    def answer(self, request):
        """A status and a body, or None to drop the connection."""
        with self._lock:
            try:
                name, method = api.route(request)
                self.calls.append(name)
                fault = next((f for f in self._faults if f.method == name and f.times), None)
                if fault and fault.skip:
                    fault.skip -= 1
                    fault = None
                if fault is None:
                    return 200, method(self)
                fault.times -= 1
                if fault.after_acting:
                    method(self)
                return fault.error and (fault.error.status, fault.error.body)
            except ApiError as error:
                return error.status, error.body
            except Exception:
                self._bugs.append(traceback.format_exc())
                return 501, ApiError("notImplemented", self._bugs[-1]).body
            finally:
                self.after_each_call()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        query = dict(parse_qsl(url.query))
        authorization = self.headers.get("Authorization")
        answer = self.server.fake.answer(
            api.Request(self.command, unquote(url.path), query, body, authorization)
        )
        if answer is None:
            return
        status, payload = answer[0], json.dumps(answer[1]).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_POST = do_GET

    def log_message(self, *_):
        pass
