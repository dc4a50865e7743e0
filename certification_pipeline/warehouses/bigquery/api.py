"""BigQuery's client, with every request bounded and no job ever submitted twice."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from google.api_core.exceptions import Conflict, NotFound
from google.cloud import bigquery
from google.cloud.bigquery import QueryJob, QueryJobConfig

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.bigquery.errors import (
    doubt,
    translated,
    translated_for_sql,
)
from certification_pipeline.warehouses.bigquery.resource import Resource

log = logging.getLogger(__name__)

REQUEST_SECONDS = 60.0
RETRY = bigquery.DEFAULT_RETRY.with_delay(initial=0.5, maximum=8).with_timeout(60)
_CANCEL_SECONDS = 10.0
_FIRST_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.05, 2.0


@dataclass(frozen=True)
class Api:
    client: bigquery.Client
    location: str | None
    cancelled: threading.Event
    deadline: float = float("inf")
    """By `time.monotonic`."""
    labels: Mapping[str, str] = field(default_factory=dict)

    def table(self, table: Resource) -> bigquery.Table | None:
        with translated(), suppress(NotFound):
            return self.client.get_table(table.table_reference, **self._limits())
        return None

    def has_routine(self, routine: Resource) -> bool:
        with translated(), suppress(NotFound):
            return bool(self.client.get_routine(str(routine), **self._limits()))
        return False

    def dataset_location(self, dataset: Resource) -> str | None:
        with translated(), suppress(NotFound):
            return str(
                self.client.get_dataset(dataset.dataset_reference, **self._limits()).location
            )
        return None

    def table_permissions(self, table: Resource, asked: Sequence[str]) -> set[str]:
        with translated(), suppress(NotFound):
            answer = self.client.test_iam_permissions(
                table.table_reference, asked, **self._limits()
            )
            return set(answer.get("permissions", ()))
        return set()

    def dry_run(self, sql: str) -> QueryJob:
        log.debug("Dry run of:\n%s", sql)
        with translated_for_sql():
            return self._insert(sql, QueryJobConfig(dry_run=True), job_id=None)

    def run(
        self, sql: str, config: QueryJobConfig, job_id: str, on_seen: Callable[[QueryJob], None]
    ) -> QueryJob:
        """The finished job, failed or not. Whatever else ends the wait cancels the job."""
        log.debug("Job %s:\n%s", job_id, sql)
        config.job_timeout_ms = max(1, int((self.deadline - time.monotonic()) * 1000))
        try:
            with translated_for_sql():
                job = self._insert_or_find(sql, config, job_id)
            pause = _FIRST_POLL_SECONDS
            while True:
                on_seen(job)
                if job.state == "DONE":
                    return job
                self.cancelled.wait(pause)
                pause = min(pause * 1.5, _SLOWEST_POLL_SECONDS)
                with translated():
                    job.reload(**self._limits())
        except BaseException:  # also Ctrl-C, and Dagster's termination
            self.cancel(job_id)
            raise

    def children(self, script: QueryJob) -> list[QueryJob]:
        with translated():
            return list(self.client.list_jobs(parent_job=script, **self._limits()))

    def columns(self, job: QueryJob) -> dict[str, list[Any]]:
        """The values of each column that it returned."""
        with translated():
            try:
                result = job.result(job_retry=None, **self._limits())
                rows = list(result)
            except TimeoutError:
                raise doubt(Reason.CONNECTION_LOST) from None
        return {field.name: [row[field.name] for row in rows] for field in result.schema}

    def cancel(self, job_id: str) -> None:
        with suppress(Inconclusive), translated():  # the job's own time limit remains
            self.client.cancel_job(job_id, location=self.location, **_last_effort())

    def end_session(self, session_id: str) -> None:
        """Which drops its temp tables. It ends by itself after a day."""
        sql = f"CALL BQ.ABORT_SESSION('{session_id}')"
        config = QueryJobConfig(labels=dict(self.labels))
        with suppress(Inconclusive), translated():
            self.client.query(sql, config, location=self.location, job_retry=None, **_last_effort())

    def _insert(self, sql: str, config: QueryJobConfig, job_id: str | None) -> QueryJob:
        config.use_query_cache = False
        config.labels = dict(self.labels)
        # The default `job_retry` would submit a failed job again, under a new id.
        return self.client.query(
            sql, config, job_id, location=self.location, job_retry=None, **self._limits()
        )

    def _insert_or_find(self, sql: str, config: QueryJobConfig, job_id: str) -> QueryJob:
        with suppress(Conflict):  # an earlier request, or an earlier process, got through
            return self._insert(sql, config, job_id)
        limits = self._limits(also_retry=NotFound)  # a new job can take a moment to show
        return cast(QueryJob, self.client.get_job(job_id, location=self.location, **limits))

    def _limits(self, also_retry: type[Exception] | tuple[()] = ()) -> dict[str, Any]:
        def worth_retrying(error: Exception) -> bool:
            self._raise_if_stopped()
            return isinstance(error, also_retry) or bool(RETRY._predicate(error))

        self._raise_if_stopped()
        return {"retry": RETRY.with_predicate(worth_retrying), "timeout": REQUEST_SECONDS}

    def _raise_if_stopped(self) -> None:
        if self.cancelled.is_set():
            raise doubt(Reason.CANCELLED)
        if time.monotonic() > self.deadline:
            raise doubt(Reason.TIMEOUT)


def _last_effort() -> dict[str, Any]:
    """The limits of a request that is made even once the run has been stopped."""
    retry = RETRY.with_timeout(min(_CANCEL_SECONDS, RETRY.timeout or 0))
    return {"retry": retry, "timeout": _CANCEL_SECONDS}
