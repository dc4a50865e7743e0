"""Calls to a DataHub server through its SDK. Each gives a real answer in time, or names the outage.

The SDK alone would not: it takes a login page for a successful write and a proxy's 404 for a
missing entity, and retries a dead server for half a minute.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from textwrap import shorten
from threading import Thread
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import requests

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.reasons import Reason

if TYPE_CHECKING:
    from datahub.ingestion.graph.client import DataHubGraph

SECONDS_PER_REQUEST = 9.0
CONCURRENT_REQUESTS = 8

T = TypeVar("T")
R = TypeVar("R")


class Connection:
    """For one run. After an outage every call fails at once, so that the wait is paid once.

    A call with a `topic`, such as lineage, stops only the later calls of that topic.
    """

    def __init__(self, url: str, seconds: float | None = None) -> None:
        self._url = url.strip().rstrip("/")
        self._seconds = seconds or SECONDS_PER_REQUEST
        self.address = _without_secrets(self._url)
        self._graph: DataHubGraph | None = None
        self._outages: dict[str | None, Inconclusive] = {}

    def call(self, request: Callable[["DataHubGraph"], R], topic: str | None = None) -> R:
        """Make one request."""
        return self._in_time(partial(request, self._connected()), topic)

    def graphql(
        self,
        query: str,
        variables: Mapping[str, Any],
        read: Callable[[Any], R],
        topic: str | None = None,
    ) -> R:
        """`read` picks the answer from the data. If it cannot, the data was partial."""
        return self.call(lambda graph: read(graph.execute_graphql(query, dict(variables))), topic)

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Do `work`, which makes calls, on several items at a time."""
        if not items:
            return []
        self._connected()
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            return list(pool.map(work, items))

    def _connected(self) -> "DataHubGraph":
        if self._graph is None:
            graph = _client(self._url, self._seconds)
            graph.session.hooks["response"].append(self._believe_only_datahub)
            self._in_time(lambda: graph.execute_graphql(_WHO_AM_I)["me"]["corpUser"]["urn"])
            self._graph = graph
        return self._graph

    def _in_time(self, request: Callable[[], R], topic: str | None = None) -> R:
        # A socket timeout stops neither a trickle nor a name lookup, but a thread can be left.
        if outage := self._outages.get(None) or self._outages.get(topic):
            raise outage
        outcome: Future[R] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(request())
            except Exception as error:
                outcome.set_exception(error)

        Thread(target=attempt, daemon=True).start()
        try:
            return outcome.result(self._seconds)
        except Exception as error:
            # Not `from error`, since the SDK's errors may quote the token.
            raise self._outages.setdefault(topic, self._diagnose(error)) from None

    def _believe_only_datahub(self, response: requests.Response, **_: Any) -> None:
        status = response.status_code
        if status == 401:
            raise self._problem(
                Reason.CATALOG_UNAUTHORIZED, "did not accept the token. Set DATAHUB_GMS_TOKEN"
            )
        if status == 403:
            raise self._problem(
                Reason.CATALOG_FORBIDDEN, "says that the token lacks a privilege (HTTP 403)"
            )
        if status in (404, 405):
            raise self._problem(
                Reason.CATALOG_NOT_FOUND,
                f"answered HTTP {status}. Give the URL of DataHub's API (GMS)",
            )
        if status >= 500 or status == 429:
            raise self._problem(Reason.CATALOG_UNAVAILABLE, f"answered HTTP {status}")
        if status >= 400:
            raise self._problem(
                Reason.CATALOG_REJECTED, f"rejected a request (HTTP {status}){_why(response)}"
            )
        if status != 200 or not response.content.lstrip().startswith((b"{", b"[")):
            raise self._problem(
                Reason.CATALOG_LOGIN_PAGE,
                "answered with a redirect or a web page, such as a login page",
            )
        body = response.json()
        if isinstance(body, list) != ("/batchGet" in response.url) or (
            response.url.endswith("/graphql") and not body.keys() & {"data", "errors"}
        ):
            raise self._problem(Reason.CATALOG_BAD_RESPONSE, "gave an answer that is not DataHub's")
        if isinstance(body, dict) and body.get("errors"):
            raise self._problem(
                Reason.CATALOG_PARTIAL_DATA, f"answered only in part{_why(response)}"
            )

    def _diagnose(self, error: BaseException) -> Inconclusive:
        if isinstance(error, Inconclusive):
            return error
        if isinstance(error, TimeoutError | requests.Timeout):
            return self._problem(
                Reason.CATALOG_TIMEOUT,
                f"did not answer in {self._seconds:g} seconds (`datahub.timeout_seconds`)",
            )
        if isinstance(error, requests.exceptions.SSLError):
            return self._problem(
                Reason.CATALOG_TLS, "could not be reached over TLS, or has a bad certificate"
            )
        if isinstance(error, requests.ConnectionError | requests.exceptions.ChunkedEncodingError):
            return self._problem(
                Reason.CATALOG_UNREACHABLE, "could not be reached, or dropped the connection"
            )
        if error.__cause__:  # the SDK wraps some errors
            return self._diagnose(error.__cause__)
        if isinstance(error, TypeError | LookupError):
            return self._problem(Reason.CATALOG_PARTIAL_DATA, "answered only in part")
        return self._problem(
            Reason.CATALOG_BAD_RESPONSE, f"gave no usable answer ({type(error).__name__})"
        )

    def _problem(self, code: Reason, what: str) -> Inconclusive:
        return Inconclusive(code, f"DataHub at {self.address} {what}.")


_WHO_AM_I = "query me { me { corpUser { urn } } }"


def _client(url: str, seconds: float) -> "DataHubGraph":
    os.environ.setdefault("DATAHUB_TELEMETRY_ENABLED", "false")  # the SDK reads it on import
    from datahub.configuration.common import ConfigurationError
    from datahub.ingestion.auth.env import build_auth_config_from_env
    from datahub.ingestion.graph.client import DataHubGraph
    from datahub.ingestion.graph.config import DatahubClientConfig

    try:
        auth = build_auth_config_from_env()
        token = None if auth else os.environ.get("DATAHUB_GMS_TOKEN", "").strip() or None
        return DataHubGraph(
            DatahubClientConfig(
                server=url,
                token=token,
                auth=auth,
                timeout_sec=seconds + 1,
                retry_max_times=1,
                openapi_ingestion=False,
            )
        )
    except ConfigurationError as error:
        raise InputError(f"DataHub's DATAHUB_AUTH_ variables are wrong: {error}") from error


def _without_secrets(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    except ValueError:
        pass
    raise InputError("The catalog's URL has no valid host and port.")


def _why(response: requests.Response) -> str:
    try:
        body = response.json()
        message = (body.get("errors") or [body])[0]["message"]
    except (ValueError, LookupError, AttributeError, TypeError):
        return ""
    return f": {shorten(str(message), 200)}".rstrip(".")
