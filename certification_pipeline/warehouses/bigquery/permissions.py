"""Shows that the identity can write nowhere in a scope, or refuses.

No API proves that it can write nowhere at all, and each of the three levels has a test of its own.
"""

from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from uuid import uuid4

from google.api_core.retry import if_transient_error
from requests import RequestException

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Access
from certification_pipeline.warehouses.base import QueryError
from certification_pipeline.warehouses.bigquery import api
from certification_pipeline.warehouses.bigquery.errors import Denied, translated
from certification_pipeline.warehouses.bigquery.profile import Profile
from certification_pipeline.warehouses.bigquery.resource import Resource
from certification_pipeline.warehouses.bigquery.spelling import quoted


def _permissions(kind: str, verbs: str) -> tuple[str, ...]:
    return tuple(f"bigquery.{kind}.{verb}" for verb in verbs.split())


TABLE_WRITES = (
    *_permissions("tables", "update updateData delete setIamPolicy setCategory"),
    *_permissions("tables", "restoreSnapshot deleteSnapshot createIndex deleteIndex"),
    *_permissions("rowAccessPolicies", "create update delete setIamPolicy"),
)
PROJECT_WRITES = (
    "bigquery.tables.create",
    *TABLE_WRITES,
    *_permissions("datasets", "create update delete setIamPolicy"),
    *_permissions("routines", "create update delete"),
    *_permissions("models", "create updateData updateMetadata delete"),
    "resourcemanager.projects.setIamPolicy",
)
_TABLE_READS = _permissions("tables", "get getData")
_RUN_JOBS = "bigquery.jobs.create"
_AT_ONCE = 8


class Permissions:
    """Remembers what it has checked, for the length of one run."""

    def __init__(self, profile: Profile, bigquery: api.Api) -> None:
        self._profile = profile
        self._checked: dict[Resource, bool] = {}
        """False for what the identity cannot see, or is not there yet."""
        # Without the right to run jobs, the datasets' test would be denied and prove nothing.
        self._identity = str(bigquery.dry_run("SELECT 1").user_email or "an unnamed identity")

    def access(self) -> Access:
        scope = sorted(resource for resource, found in dict(self._checked).items() if found)
        return Access(identity=self._identity, scope=tuple(map(str, scope)))

    def require_read_only(
        self, bigquery: api.Api, touched: Iterable[Resource], listed: Collection[str] = ()
    ) -> None:
        named = set(map(Resource.named, listed))
        scope = {Resource(self._profile.billing_project)}
        scope = scope.union(*(resource.with_containers for resource in (*touched, *named)))
        # The widest first: a grant on a project shows on its tables, but is revoked on the project.
        new = sorted(scope - self._checked.keys(), key=lambda r: (-r.count(""), r))
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            found = list(pool.map(lambda resource: self._check(bigquery, resource), new))
        self._checked.update(zip(new, found, strict=True))
        for resource in sorted(named):
            if not self._checked.get(resource):
                raise _unchecked(
                    resource,
                    "`sandbox.permission_scope` lists it, but it does not exist or"
                    f" {self._identity} cannot see it. Correct the name, or grant"
                    " roles/bigquery.metadataViewer on it.",
                )

    def _check(self, bigquery: api.Api, resource: Resource) -> bool:
        try:
            if resource.table:
                writes = _table_writes(bigquery, resource)
            elif resource.dataset:
                writes = _dataset_writes(bigquery, resource)
            else:
                writes = self._project_writes(resource)
        except Inconclusive as why:
            if why.code in (Reason.CANCELLED, Reason.TIMEOUT):
                raise
            raise _unchecked(resource, why.reason) from None
        if writes:
            raise Inconclusive(
                Reason.WRITABLE_IDENTITY,
                f"{self._identity} holds {', '.join(sorted(writes))} on {resource}, and the sandbox"
                f" runs only as an identity that cannot write. {self._how_to_revoke(resource)} Or"
                " give the dbt target `impersonate_service_account` with a read-only account.",
            )
        return writes is not None

    def _project_writes(self, project: Resource) -> set[str]:
        retry = api.RETRY.with_predicate(
            lambda error: if_transient_error(error) or isinstance(error, RequestException)
        )
        with translated(), self._profile.resource_manager() as client:
            held = client.test_iam_permissions(
                resource=f"projects/{project}",
                permissions=[*PROJECT_WRITES, _RUN_JOBS],
                retry=retry,
                timeout=api.REQUEST_SECONDS,
            ).permissions
        if project.project == self._profile.billing_project and _RUN_JOBS not in held:
            raise _not_credible(_RUN_JOBS)
        return set(held) - {_RUN_JOBS}

    def _how_to_revoke(self, resource: Resource) -> str:
        kind = "serviceAccount" if self._identity.endswith(".gserviceaccount.com") else "user"
        member = f"{kind}:{self._identity}"
        if resource.dataset:
            what = "TABLE" if resource.table else "SCHEMA"
            command = f'REVOKE `ROLE` ON {what} {quoted(*filter(None, resource))} FROM "{member}"'
        else:
            command = f"gcloud projects remove-iam-policy-binding {resource}"
            command += f" --member={member} --role=ROLE"
        return f"Revoke the role that grants it, which may be a group's or inherited: {command}."


def _dataset_writes(bigquery: api.Api, dataset: Resource) -> set[str] | None:
    """None if there is no such dataset. Datasets have no `testIamPermissions`."""
    table = quoted(dataset.project, dataset.dataset, f"certify_{uuid4().hex}")
    try:
        bigquery.dry_run(f"CREATE TABLE {table} (x INT64)")
    except Denied:
        return set()
    except (QueryError, Inconclusive) as error:
        if isinstance(error, Inconclusive) and error.code != Reason.WRONG_LOCATION:
            raise
        if (location := bigquery.dataset_location(dataset)) is None:
            return None
        if location.lower() == (bigquery.location or "").lower():
            raise Inconclusive(Reason.WAREHOUSE_ERROR, str(error)) from None
        return _dataset_writes(replace(bigquery, location=location), dataset)
    return {"bigquery.tables.create"}


def _table_writes(bigquery: api.Api, table: Resource) -> set[str] | None:
    """None if the identity sees no such table, for which the API too lists no permission."""
    if held := bigquery.table_permissions(table, [*TABLE_WRITES, *_TABLE_READS]):
        return held.difference(_TABLE_READS)
    try:
        visible = bigquery.table(table)
    except Denied:
        return None
    if visible:
        raise _not_credible(_TABLE_READS[0])
    return None


def _not_credible(control: str) -> Inconclusive:
    return Inconclusive(Reason.WAREHOUSE_ERROR, f"The answer lacks {control}, which it does hold.")


def _unchecked(resource: Resource, why: str) -> Inconclusive:
    return Inconclusive(
        Reason.PERMISSIONS_UNCHECKED,
        f"It could not be checked that the identity cannot write to {resource}. {why}",
    )
