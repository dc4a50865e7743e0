"""The REST methods, one function each."""

import re
import uuid
from dataclasses import dataclass

from certification_pipeline_tests.fakes.bigquery import billing, iam, jobs, wire
from certification_pipeline_tests.fakes.bigquery.errors import ApiError


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    body: dict
    authorization: str | None


def insert_job(server, request, member, project):
    server.iam.require(member, "bigquery.jobs.create", project)
    reference = {"projectId": project, "jobId": uuid.uuid4().hex}
    reference |= {k: v for k, v in request.body.get("jobReference", {}).items() if v}
    reference.setdefault("location", server.location)
    if reference["location"].lower() != server.location.lower():
        raise ApiError(
            "notFound",
            f"Not found: Dataset {project}:any was not found in location {reference['location']}",
        )
    job = jobs.Job(reference, request.body["configuration"], member)
    jobs.validate(job)
    if job.dry_run:
        del reference["jobId"]
        server.dry_runs.append(job)
        server.runner(job).dry_run()
        return job.resource()
    if any(job.id == other.id for other in server.jobs):
        raise ApiError("duplicate", f"Already Exists: Job {project}:{server.location}.{job.id}")
    server.jobs.append(job)
    server.join_session(job)
    running = job.resource()
    if not (server.hold_jobs_with and server.hold_jobs_with in job.sql):
        server.runner(job).run()
    return running


def _job(server, request, member, job_id):
    everything = (job for parent in server.jobs for job in (parent, *parent.children))
    job = next((job for job in everything if job.id == job_id), None)
    if job is None or request.query.get("location", "").lower() != server.location.lower():
        raise ApiError("notFound", f"Not found: Job {job_id}")
    if job.member != member:
        raise ApiError("accessDenied", f"Access Denied: Job {job_id}")
    return job


def get_job(server, request, member, _project, job_id):
    return _job(server, request, member, job_id).resource()


def cancel_job(server, request, member, _project, job_id):
    job = _job(server, request, member, job_id)
    if job.state != "DONE":
        job.state = "DONE"
        job.error = ApiError("stopped", "Job execution was cancelled: User requested cancellation")
    return {"job": job.resource()}


def list_jobs(server, request, member, _project):
    parent = request.query.get("parentJobId")
    listed = [c for job in server.jobs if job.id == parent for c in job.children]
    listed = [job for job in (listed if parent else server.jobs) if job.member == member]
    if states := request.query.get("stateFilter"):
        listed = [job for job in listed if job.state.lower() == states.lower()]
    page, more = _page(listed[::-1], request)
    return {"jobs": [job.resource() for job in page]} | more


def get_query_results(server, request, member, _project, job_id):
    job = _job(server, request, member, job_id)
    answer = {"jobReference": job.reference, "jobComplete": job.state == "DONE"}
    if job.error:
        raise job.error
    if job.state != "DONE":
        return answer
    schema = wire.schema(job.columns)
    page, more = _page(job.rows, request)
    micros = request.query.get("formatOptions.useInt64Timestamp", "").lower() == "true"
    rows = wire.rows(page, schema["fields"], int64_timestamps=micros)
    answer |= {"schema": schema, "totalRows": str(len(job.rows))}
    return answer | ({"rows": rows} if rows else {}) | more


def _page(items, request):
    """All but the shortest lists take two pages, so a client that ignores the token is caught."""
    size = max(3, (len(items) + 1) // 2)
    start = int(request.query.get("pageToken") or request.query.get("startIndex") or 0)
    end = start + min(size, int(request.query.get("maxResults", size)))
    token = str(end) if start < end < len(items) else None
    return items[start:end], {"pageToken": token, "nextPageToken": token} if token else {}


def list_datasets(server, _request, _member, project):
    names = (name.split(".") for name in sorted(server.storage.datasets))
    references = [{"projectId": p, "datasetId": d} for p, d in names if p == project]
    return {"datasets": [{"datasetReference": reference} for reference in references]}


def get_dataset(server, _request, member, project, dataset):
    if f"{project}.{dataset}" not in server.storage.datasets:
        raise ApiError("notFound", f"Not found: Dataset {project}:{dataset}")
    server.iam.require(member, "bigquery.datasets.get", f"{project}.{dataset}")
    reference = {"projectId": project, "datasetId": dataset}
    return {"datasetReference": reference, "location": server.location}


def list_tables(server, request, member, project, dataset):
    get_dataset(server, request, member, project, dataset)
    tables = [t for n, t in server.storage.tables.items() if n.startswith(f"{project}.{dataset}.")]
    page, more = _page(tables, request)
    return {"tables": [table.resource() for table in page]} | more


def get_table(server, _request, member, project, dataset, table):
    if dataset == "_results":
        reference = {"projectId": project, "datasetId": dataset, "tableId": table}
        return {"tableReference": reference, "numRows": "0"}
    found = server.storage.get(f"{project}.{dataset}.{table}")
    server.iam.require(member, "bigquery.tables.get", found.name)
    size = billing.scan_all(server.storage, found)
    return found.resource() | {"location": server.location, "numBytes": str(size)}


def get_routine(server, _request, member, project, dataset, routine):
    name = f"{project}.{dataset}.{routine}"
    server.iam.require(member, "bigquery.routines.get", name)
    if name not in server.storage.routines:
        raise ApiError("notFound", f"Not found: Routine {project}:{dataset}.{routine}")
    return {"routineReference": {"projectId": project, "datasetId": dataset, "routineId": routine}}


def table_permissions(server, request, member, project, dataset, table):
    name = f"{project}.{dataset}.{table}"
    for permission in request.body["permissions"]:
        if not permission.startswith(("bigquery.tables.", "bigquery.rowAccessPolicies.")):
            raise ApiError("invalid", f"Permission {permission} is not valid for this resource.")
    return _held(server, request, member, name) if name in server.storage.tables else {}


def project_permissions(server, request, member, project):
    return _held(server, request, member, project)


def _held(server, request, member, resource):
    held = [p for p in request.body["permissions"] if p in server.iam.held(member, resource)]
    return {"permissions": held} if held else {}


def impersonate(server, _request, member, account):
    server.iam.require(member, "iam.serviceAccounts.getAccessToken", account)
    return {"accessToken": server.iam.issue_token(account), "expireTime": "2999-01-01T00:00:00Z"}


def exchange_token(server, request):
    """For a service account's signed assertion, or for a refresh token."""
    if assertion := request.body.get("assertion"):
        member = iam.signer_of(assertion)
    else:
        member = server.iam.member(request.body["refresh_token"])
    return {"access_token": server.iam.issue_token(member), "expires_in": 3600}


_PROJECT = "/bigquery/v2/projects/([^/]+)"
_ROUTES = {
    f"POST {_PROJECT}/jobs": insert_job,
    f"GET {_PROJECT}/jobs": list_jobs,
    f"GET {_PROJECT}/jobs/([^/]+)": get_job,
    f"POST {_PROJECT}/jobs/([^/]+)/cancel": cancel_job,
    f"GET {_PROJECT}/queries/([^/]+)": get_query_results,
    f"GET {_PROJECT}/datasets": list_datasets,
    f"GET {_PROJECT}/datasets/([^/]+)": get_dataset,
    f"GET {_PROJECT}/datasets/([^/]+)/tables": list_tables,
    f"GET {_PROJECT}/datasets/([^/]+)/tables/([^/]+)": get_table,
    f"GET {_PROJECT}/datasets/([^/]+)/routines/([^/]+)": get_routine,
    f"POST {_PROJECT}/datasets/([^/]+)/tables/([^/]+):testIamPermissions": table_permissions,
    "POST /v3/projects/([^/]+):testIamPermissions": project_permissions,
    "POST /v1/projects/-/serviceAccounts/([^/]+):generateAccessToken": impersonate,
}


def route(request):
    """The method's name, and a function of the server that answers it."""
    if request.path == "/token":
        return "exchange_token", lambda server: exchange_token(server, request)
    for pattern, method in _ROUTES.items():
        if found := re.fullmatch(pattern, f"{request.method} {request.path}"):
            dry_run = request.body.get("configuration", {}).get("dryRun")
            return "dry_run" if dry_run else method.__name__, _authenticated(method, request, found)
    raise AssertionError(f"{request.method} {request.path} is not modelled")


def _authenticated(method, request, found):
    def answer(server):
        return method(server, request, server.iam.member(request.authorization), *found.groups())

    return answer
