"""Tells a fault in the SQL or the data from everything else that BigQuery can answer."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth.exceptions import GoogleAuthError, TransportError
from requests import RequestException

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import MAX_ERROR_CHARACTERS
from certification_pipeline.warehouses.base import QueryError

Trouble = QueryError | Inconclusive

_ADVICE = {
    Reason.ACCESS_DENIED: "BigQuery denied access.",
    Reason.BACKEND_ERROR: "BigQuery had an internal error. Run again later.",
    Reason.BILLING_DISABLED: "The project that runs the jobs has no billing account.",
    Reason.CANCELLED: "The BigQuery job was cancelled.",
    Reason.CAP_EXCEEDED: "BigQuery stopped the job at its share of the cap, although its estimate"
    " was under it. Make the model read less, or raise `sandbox.max_bytes_billed`.",
    Reason.CONNECTION_LOST: "Google's API could not be reached. Run again later.",
    Reason.NOT_AUTHENTICATED: "Google did not accept the dbt target's credentials, or did not"
    " let them impersonate its service account. `dbt debug` tests them.",
    Reason.PARTITION_FILTER_REQUIRED: "A table that it reads requires a filter on its"
    " partition column. Give the query one.",
    Reason.QUOTA_EXCEEDED: "A BigQuery quota is used up.",
    Reason.RATE_LIMITED: "BigQuery's rate limit was reached. Run again later, or lower"
    " `sandbox.concurrency`.",
    Reason.RESOURCES_EXCEEDED: "The query is too large or too complex for BigQuery.",
    Reason.TIMEOUT: "The model's queries ran out of time, and were cancelled. Make them cheaper, or"
    " raise `sandbox.timeout_seconds`.",
    Reason.WRONG_LOCATION: "A dataset does not exist, or is not in the dbt target's `location`.",
}
_CODES = {
    "accessDenied": Reason.ACCESS_DENIED,
    "forbidden": Reason.ACCESS_DENIED,
    "policyViolation": Reason.ACCESS_DENIED,
    "authError": Reason.NOT_AUTHENTICATED,
    "backendError": Reason.BACKEND_ERROR,
    "internalError": Reason.BACKEND_ERROR,
    "jobBackendError": Reason.BACKEND_ERROR,
    "jobInternalError": Reason.BACKEND_ERROR,
    "billingNotEnabled": Reason.BILLING_DISABLED,
    "bytesBilledLimitExceeded": Reason.CAP_EXCEEDED,
    "quotaExceeded": Reason.QUOTA_EXCEEDED,
    "rateLimitExceeded": Reason.RATE_LIMITED,
    "jobRateLimitExceeded": Reason.RATE_LIMITED,
    "billingTierLimitExceeded": Reason.RESOURCES_EXCEEDED,
    "resourcesExceeded": Reason.RESOURCES_EXCEEDED,
    "responseTooLarge": Reason.RESOURCES_EXCEEDED,
    "stopped": Reason.CANCELLED,
    "timeout": Reason.TIMEOUT,
}
_REASON_OF_STATUS = {
    401: "authError",
    403: "forbidden",
    404: "notFound",
    429: "rateLimitExceeded",
    **dict.fromkeys((500, 502, 503, 504), "backendError"),
}
# These reasons have narrower cases, which only the message shows.
_CASES = (
    (
        "invalidQuery",
        "Cannot query over table .* without a filter",
        Reason.PARTITION_FILTER_REQUIRED,
    ),
    ("invalid", "The query is too large", Reason.RESOURCES_EXCEEDED),
    ("notFound", "Not found: Dataset .* was not found in location", Reason.WRONG_LOCATION),
    ("stopped", ".* timed out", Reason.TIMEOUT),
)
# BigQuery's words for these name resources and limits, never a row's value.
_QUOTABLE = {
    Reason.ACCESS_DENIED,
    Reason.PARTITION_FILTER_REQUIRED,
    Reason.QUOTA_EXCEEDED,
    Reason.WRONG_LOCATION,
}
_POSITION = re.compile(r" at \[(\d+):\d+\]")


class Denied(Inconclusive):
    """The identity lacks a permission. A policy or a proxy that refuses shows no such thing."""


def doubt(code: Reason, detail: str = "") -> Inconclusive:
    return Inconclusive(code, f"{_ADVICE[code]} {detail[:MAX_ERROR_CHARACTERS]}".strip())


def trouble_of(error: Mapping[str, str], *, saw_data: bool) -> Trouble:
    """`error` has BigQuery's `reason` and `message`. The HTTP status misleads: the cap's is 500."""
    reason, message = error.get("reason", ""), error.get("message", "")
    cases = (code for own, words, code in _CASES if own == reason and re.match(words, message))
    if code := next(cases, _CODES.get(reason)):
        why = doubt(code, message if code in _QUOTABLE else "")
        return Denied(why.code, why.reason) if reason == "accessDenied" else why
    if reason == "invalidQuery" or (reason, saw_data) in (("notFound", False), ("invalid", True)):
        position = _POSITION.search(message)
        line = int(position[1]) if position else None
        return QueryError(_POSITION.sub("", message), saw_data=saw_data, line=line)
    return Inconclusive(
        Reason.WAREHOUSE_ERROR, f"BigQuery answered `{reason or 'with no reason'}`."
    )


@contextmanager
def translated() -> Iterator[None]:
    """Around a request that carries no SQL, and so cannot be at fault for it."""
    try:
        with translated_for_sql():
            yield
    except QueryError as error:
        raise Inconclusive(Reason.WAREHOUSE_ERROR, f"Google refused a request: {error}") from None


@contextmanager
def translated_for_sql() -> Iterator[None]:
    try:
        yield
    except (GoogleAPICallError, RetryError, GoogleAuthError, RequestException) as error:
        raise _trouble_of_request(error) from None


def _trouble_of_request(error: BaseException) -> Trouble:
    if isinstance(error, RetryError):
        return _trouble_of_request(error.cause)
    if isinstance(error, GoogleAPICallError):
        plain = {"reason": _REASON_OF_STATUS.get(error.code or 0, ""), "message": error.message}
        own = next((each for each in error.errors if isinstance(each, Mapping)), {})
        return trouble_of(plain | dict(own), saw_data=False)
    refused = isinstance(error, GoogleAuthError) and not isinstance(error, TransportError)
    return doubt(Reason.NOT_AUTHENTICATED if refused else Reason.CONNECTION_LOST)
