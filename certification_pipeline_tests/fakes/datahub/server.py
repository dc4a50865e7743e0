"""The HTTP side: routes, the token, and outages on demand."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, RLock, Thread
from urllib.parse import parse_qs, unquote, urlsplit

from datahub.emitter.aspect import ASPECT_MAP

from certification_pipeline_tests.fakes.datahub.metadata import (
    Metadata,
    Rejected,
    kind_of,
    require_aspect,
)
from certification_pipeline_tests.fakes.datahub.roots import Roots, execute, real_schema

_PAGE = "<!doctype html><title>Sign in</title><form></form>"
_CANNED = {
    "bad_token": (401, "Unauthorized to perform this action."),
    "forbidden": (403, {"message": "Unauthorized to get entities."}),
    "login_page": (200, _PAGE),
    "proxy_404": (404, "<html>404 Not Found</html>"),
    "server_error": (503, "<html>503 Service Unavailable</html>"),
    "other_service": (200, {"status": "ok"}),
}
OUTAGES = (*_CANNED, "refused", "hang", "trickle", "dropped", "partial_graphql")
"""Each stops a read. Writes can also fail as `forgetful` and `unacknowledged`."""


class DataHub:
    """`with DataHub(records) as hub`. Leaving it fails the test if any request was invalid."""

    def __init__(self, records=(), token=None, version="1.6.0", page_size=1000):
        self.metadata = Metadata()
        self.token, self.version, self.page_size = token, version, page_size
        self.requests = []
        """The method and path of each."""
        self.written = []
        """Every proposal that was accepted, in order."""
        self.violations = []
        self.before_write = lambda: None
        self._outage = None
        self._lock = RLock()
        self._released = Event()
        self._http = None
        self._port = 0
        self.add(records)
        real_schema(version)  # slow the first time, which a client might take for a hang

    def __enter__(self):
        self._listen()
        self.url = f"http://127.0.0.1:{self._port}"
        return self

    def __exit__(self, *_):
        self._released.set()
        self._stop_listening()
        assert not self.violations

    def add(self, records):
        """As ingestion would: an aspect replaces the last one."""
        with self._lock:
            for record in records:
                self.metadata.ingest(record)

    def fail(self, outage, after=0, only=""):
        """From now on, but for the next `after` of the requests whose path or query has `only`."""
        self._released = Event()
        self._outage = [outage, after, only]
        if outage == "refused":
            self._stop_listening()

    def recover(self):
        self._outage = None
        self._released.set()
        self._listen()

    def tags(self, urn):
        held = (self.metadata.aspect(urn, "globalTags") or {}).get("tags", ())
        return [each["tag"].removeprefix("urn:li:tag:") for each in held]

    def results(self, dataset):
        """The Quality tab: for each check that is not retired, its run events, oldest first."""
        with self._lock:
            return {
                info["customProperties"]["check"]: [
                    event
                    for _, event in sorted(self.metadata.series[urn, "assertionRunEvent"].items())
                ]
                for urn, aspects in self.metadata.live().items()
                if (info := aspects.get("assertionInfo"))
                and info["customAssertion"]["entity"] == dataset
            }

    def health(self, dataset):
        """Each check's latest result: `SUCCESS`, `FAILURE` or `ERROR`."""
        results = self.results(dataset).items()
        return {check: events[-1]["result"]["type"] for check, events in results if events}

    def _listen(self):
        if self._http is None:
            self._http = _Server(("127.0.0.1", self._port), _Handler)
            self._http.hub, self._port = self, self._http.server_port
            Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def _stop_listening(self):
        if self._http:
            self._http.shutdown()
            self._http.server_close()
            self._http = None

    def _outage_for(self, path, body):
        path += body.get("query", "") if isinstance(body, dict) else ""
        with self._lock:
            if self._outage is None or self._outage[2] not in path:
                return None
            self._outage[1] -= 1
            return self._outage[0] if self._outage[1] < 0 else None

    def _answer(self, method, target, authorization, body, outage):
        url = urlsplit(target)
        if url.path == "/config":  # answers whatever the token
            versions = {"acryldata/datahub": {"version": f"v{self.version}"}}
            return 200, {"noCode": "true", "versions": versions, "patchCapable": True}
        if self.token and authorization != f"Bearer {self.token}":
            return _CANNED["bad_token"]
        if "ingestProposalBatch" in url.query:
            self.before_write()
        with self._lock:
            match method, unquote(url.path).strip("/").split("/"):
                case "POST", ["api", "graphql"]:
                    return 200, self._graphql(body, outage)
                case "POST", ["openapi", "v3", "entity", kind, "batchGet"]:
                    return 200, [found for asked in body if (found := self._get(kind, asked))]
                case "POST", ["aspects"] if url.query == "action=ingestProposalBatch":
                    return self._ingest(body, outage)
                case "GET", ["aspects", *urn]:
                    return self._aspect("/".join(urn), parse_qs(url.query)["aspect"][0])
        return 404, {"message": "No such route"}

    def _graphql(self, request, outage):
        answer = execute(Roots(self.metadata, self.page_size), self.version, request)
        # The MCP server tries fields that only later versions have, and does without them.
        if answer.get("errors") and "operationName" not in request:
            self.violations.append(answer["errors"])
        if outage == "partial_graphql":
            return {"data": dict.fromkeys(answer["data"]), "errors": [{"message": "Index is down"}]}
        return answer

    def _get(self, kind, asked):
        urn = asked.pop("urn")
        if kind_of(urn) != kind:
            raise Rejected(f"{urn} is no {kind}")
        for name in asked:
            require_aspect(kind, name)
        held = {name: self.metadata.aspect(urn, name) for name in asked}
        found = {name: {"value": value} for name, value in held.items() if value is not None}
        return found and {"urn": urn, **found}

    def _aspect(self, urn, name):
        if (value := self.metadata.aspect(urn, name)) is None:
            return 404, {"status": 404}
        type_name = ASPECT_MAP[name].RECORD_SCHEMA.fullname.replace(".pegasus2avro", "")
        return 200, {"version": 0, "aspect": {type_name: value}}

    def _ingest(self, batch, outage):
        if batch["async"] != "false" or len(batch["proposals"]) > 200:
            raise Rejected("A batch must be synchronous, and hold at most 200 proposals")
        if outage != "forgetful":
            self.add(batch["proposals"])
            self.written += batch["proposals"]
        return (
            _CANNED["server_error"] if outage == "unacknowledged" else (200, {"value": "success"})
        )


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub = self.server.hub
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        hub.requests.append((self.command, self.path))
        outage = hub._outage_for(self.path, body)
        with suppress(ConnectionError):  # the client gave up
            if outage == "hang":
                hub._released.wait()
            elif outage == "trickle":
                self._start(200, "application/json", 1_000_000)
                while not hub._released.wait(0.05):
                    self.wfile.write(b" ")
            elif outage != "dropped":
                self._send(*_CANNED.get(outage) or self._answer(hub, body, outage))

    do_GET = do_POST

    def _answer(self, hub, body, outage):
        try:
            return hub._answer(self.command, self.path, self.headers["Authorization"], body, outage)
        except Exception as error:
            hub.violations.append(f"{self.path}: {error!r}")
            return 400, {"message": str(error)}

    def _send(self, status, content):
        is_page = isinstance(content, str)
        data = (content if is_page else json.dumps(content)).encode()
        self._start(status, "text/html" if is_page else "application/json", len(data))
        self.wfile.write(data)

    def _start(self, status, content_type, length):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, *_):
        pass
