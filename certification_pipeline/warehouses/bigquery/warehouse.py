"""What all models of a run share: the profile, the permission check and the means to stop."""

import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from google.cloud.bigquery import Client

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.scratch import scratch_folder
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Job
from certification_pipeline.warehouses.base import Assignment, QueryError, Receipt
from certification_pipeline.warehouses.bigquery import compile_guard, setup
from certification_pipeline.warehouses.bigquery.api import Api
from certification_pipeline.warehouses.bigquery.permissions import Permissions
from certification_pipeline.warehouses.bigquery.profile import Profile
from certification_pipeline.warehouses.bigquery.resource import Resource
from certification_pipeline.warehouses.bigquery.session import BigQuerySession
from certification_pipeline.warehouses.bigquery.spelling import DIALECT

Connect = Callable[[Profile], AbstractContextManager[Client]]
_LABEL_LENGTH = 63


class BigQuery:
    dialect = DIALECT
    bills = True
    hooks_share_session = False  # dbt runs each hook as a job of its own
    can_set_up = staticmethod(setup.can_set_up)

    def __init__(
        self, target: Target, policy: SandboxPolicy, connect: Connect = Profile.client
    ) -> None:
        self.concurrency = policy.concurrency
        self._profile = Profile(target)
        self.database = self._profile.project
        self._policy = policy
        self._connect = connect
        self._location = self._profile.location
        self._permissions: Permissions | None = None
        self._cancelled = threading.Event()
        self._cleanup = ExitStack()
        self._journals: dict[str, Path] = {}

    def compile_output(self, assignment: Assignment) -> dict[str, Any]:
        arguments = {
            "journal": str(self._journal(assignment)),
            "cap": assignment.policy.max_bytes_billed,
            "labels": _labels(assignment),
        }
        guard = {"script": compile_guard.__file__, "arguments": arguments}
        return self._profile.dbt_output(assignment.policy) | {"guard": guard}

    def compile_receipt(self, assignment: Assignment) -> Receipt:
        journal = self._journal(assignment)
        jobs = (
            Job(
                id=job_id,
                purpose="compiling",
                url=self._profile.job_url(job_id, self._location),
                bytes_billed=job["billed"],
            )
            for job_id, job in compile_guard.read(journal).items()
        )
        return Receipt(jobs=tuple(jobs), bytes_billed=compile_guard.spent(journal))

    def authorize(self, relations: Collection[Relation]) -> None:
        self._permissions = None
        touched = sorted(Resource.of(relation, self._profile.project) for relation in relations)
        touched.append(Resource(self._profile.project, self._profile.dataset))  # macros write here
        with self._connect(self._profile) as client:
            api = Api(client, self._location, self._cancelled)
            self._location = self._location or _location_of(api, touched)
            api = replace(api, location=self._location)
            try:
                permissions = Permissions(self._profile, api)
            except QueryError as error:
                reason = f"BigQuery runs no job in {self._profile.billing_project}: {error}"
                raise Inconclusive(Reason.WAREHOUSE_ERROR, reason) from None
            permissions.require_read_only(api, touched, self._policy.permission_scope)
        self._permissions = permissions

    @contextmanager
    def session(self, assignment: Assignment) -> Iterator[BigQuerySession]:
        if not self._permissions:
            raise Inconclusive(Reason.PERMISSIONS_UNCHECKED, "The identity has not been checked.")
        deadline = time.monotonic() + assignment.policy.timeout_seconds
        with self._connect(self._profile) as client:
            api = Api(client, self._location, self._cancelled, deadline, _labels(assignment))
            compiling = self.compile_receipt(assignment)
            session = BigQuerySession(api, self._profile, self._permissions, assignment, compiling)
            with closing(session):
                yield session

    def cancel(self) -> None:
        """Each session's thread wakes, cancels its job and starts no other."""
        self._cancelled.set()

    def close(self) -> None:
        with self._cleanup:
            journals = map(compile_guard.read, self._journals.values())
            if running := [key for jobs in journals for key in jobs if not jobs[key]["over"]]:
                with self._connect(self._profile) as client:
                    for job_id in running:
                        Api(client, self._location, self._cancelled).cancel(job_id)

    @cached_property
    def _folder(self) -> Path:
        return self._cleanup.enter_context(scratch_folder())

    def _journal(self, assignment: Assignment) -> Path:
        """Where dbt's process lists the jobs that it ran for the assignment."""
        return self._journals.setdefault(assignment.model, self._folder / uuid4().hex)


def _location_of(api: Api, tables: Collection[Resource]) -> str:
    for dataset in dict.fromkeys(table._replace(table="") for table in tables):
        if location := api.dataset_location(dataset):
            return location
    raise Inconclusive(Reason.WRONG_LOCATION, "Give the dbt target its BigQuery `location`.")


def _labels(assignment: Assignment) -> dict[str, str]:
    values = {
        "certify_model": assignment.model.removeprefix("model."),
        "certify_commit": assignment.commit or "none",
        "certify_run": assignment.run_id,
    }
    return {
        key: re.sub(r"[^a-z0-9_-]", "_", value.lower())[-_LABEL_LENGTH:]
        for key, value in values.items()
    }
