import pytest
from pydantic import ValidationError

from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Relation
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline_tests.fakes.bigquery import READER, ApiError
from certification_pipeline_tests.warehouses.bigquery.tools import (
    FEES,
    PASSES,
    PLAN,
    assignment,
    authorized,
    inconclusive,
    plan_of,
    run,
    session,
    target,
)


def test_the_receipt_names_the_identity_and_the_scope(server):
    server.add_table("audit.log", "SELECT 1 AS id")
    warehouse = authorized(server, permission_scope=["acme-prod.audit", "acme-dev"])
    with warehouse.session(assignment()) as opened:
        access = opened.receipt().access
    assert access.identity == READER
    assert access.scope == (
        *("acme-dev", "acme-prod", "acme-prod.audit"),
        *("acme-prod.marts", "acme-prod.marts.fees"),
    )


@pytest.mark.parametrize(
    ("role", "resource", "permission", "remedy"),
    [
        ("dataEditor", "acme-prod", "tables.updateData", "remove-iam-policy-binding acme-prod"),
        ("user", "acme-prod", "datasets.create", f"--member=user:{READER}"),
        ("resourcemanager.projects.setIamPolicy", "acme-prod", "setIamPolicy", "gcloud"),
        ("dataEditor", "acme-prod.marts", "tables.create", "ON SCHEMA `acme-prod`.`marts`"),
        ("bigquery.tables.delete", "acme-prod.marts.fees", "tables.delete", "ON TABLE"),
    ],
)
def test_an_identity_that_can_write_submits_no_job(server, role, resource, permission, remedy):
    server.iam.grant(READER, role, resource)
    warehouse = open_warehouse(target(server), SandboxPolicy())
    with inconclusive("writable_identity", permission, f" on {resource},", remedy):
        warehouse.authorize([FEES])
    with inconclusive("permissions_unchecked"), warehouse.session(assignment()) as opened:
        opened.run(PLAN)
    assert server.jobs == []


def test_a_table_that_only_the_dry_run_shows_is_checked_before_the_job(server):
    server.add_table("scratch.typed", "SELECT 1 AS id")
    server.iam.grant(READER, "dataEditor", "acme-prod.scratch")
    with inconclusive("writable_identity", "acme-prod.scratch"):
        run(server, plan_of("SELECT id FROM `acme-prod`.scratch.typed", (PASSES,)))
    assert server.jobs == []


def test_the_targets_own_dataset_is_always_in_scope(server):
    server.add_table("home.log", "SELECT 1 AS id")
    server.iam.grant(READER, "dataEditor", "acme-prod.home")
    with inconclusive("writable_identity", "acme-prod.home"):
        authorized(server, {"dataset": "home"})


def test_an_overrides_scope_is_checked_before_the_job(server):
    server.iam.grant(READER, "dataEditor", "acme-dev")
    with inconclusive("writable_identity", "acme-dev"):
        run(server, permission_scope=["acme-dev"])
    assert server.jobs == []


@pytest.mark.parametrize("method", ["project_permissions", "table_permissions"])
@pytest.mark.parametrize("error", [ApiError("accessDenied"), ApiError("backendError"), None])
@pytest.mark.usefixtures("brief_retries")
def test_a_check_that_cannot_be_made_is_a_refusal(server, method, error):
    server.fail(method, error, times=10**6)
    with inconclusive("permissions_unchecked", "acme-prod"):
        authorized(server)


@pytest.mark.parametrize("reason", ["quotaExceeded", "policyViolation"])
def test_only_a_denial_shows_that_a_dataset_cannot_be_written(server, reason):
    server.add_table("other.log", "SELECT 1 AS id")
    with session(server, permission_scope=["acme-prod.other"]) as opened:
        server.fail("dry_run", ApiError(reason), skip=1)
        with inconclusive("permissions_unchecked", "acme-prod.other"):
            opened.newest("SELECT 1")


def test_without_the_right_to_run_jobs_a_denial_proves_nothing(server):
    server.iam.revoke(READER, "jobUser", "acme-prod")
    with inconclusive("access_denied", "bigquery.jobs.create"):
        authorized(server)


@pytest.mark.parametrize("name", ["acme-prod.mart", "acme-prod.marts.fee"])
def test_a_misspelt_scope_is_not_taken_for_a_safe_one(server, name):
    with inconclusive("permissions_unchecked", name, "permission_scope"):
        authorized(server, permission_scope=[name])


@pytest.mark.parametrize("name", ["acme prod", "a.b.c.d", "acme.`x`", "acme:marts"])
def test_the_policy_refuses_what_is_no_resource(name):
    with pytest.raises(ValidationError, match="is not a `project`"):
        SandboxPolicy(permission_scope=[name])


def test_what_is_no_table_yet_is_no_refusal_and_is_not_claimed_as_checked(server):
    warehouse = open_warehouse(target(server), SandboxPolicy())
    names = [
        "marts new",
        "unbuilt new",
        "marts a.b",
        "marts days_*",
        "marts.INFORMATION_SCHEMA TABLES",
    ]
    warehouse.authorize([Relation(None, *name.split()) for name in names])
    with warehouse.session(assignment()) as opened:
        assert opened.receipt().access.scope == ("acme-prod", "acme-prod.marts")


def test_an_engineer_who_can_write_runs_as_the_read_only_account(server, monkeypatch):
    endpoint = f"{server.url}/v1/projects/-/serviceAccounts/{READER}:generateAccessToken"
    monkeypatch.setattr("google.auth.iam._build_iam_endpoint", lambda *_: endpoint)
    engineer = "engineer@example.com"
    for role in ("dataEditor", "jobUser"):
        server.iam.grant(engineer, role, "acme-prod")
    own = {"token": server.iam.issue_token(engineer)}
    with inconclusive("writable_identity", engineer):
        authorized(server, own)
    impersonating = own | {"impersonate_service_account": READER}
    with inconclusive("not_authenticated"):
        authorized(server, impersonating)
    server.iam.grant(engineer, "iam.serviceAccounts.getAccessToken", READER)
    with authorized(server, impersonating).session(assignment()) as opened:
        opened.run(PLAN)
    assert [job.member for job in server.jobs] == [READER]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"token": ""}, "no_credentials"),
        ({"token": "expired"}, "not_authenticated"),
        ({"method": "service-account", "keyfile": "/nowhere.json"}, "no_credentials"),
        ({"method": "password"}, "no_credentials"),
        ({"location": "US"}, "wrong_location"),
    ],
)
def test_a_profile_that_cannot_work_says_why(server, changes, code):
    with inconclusive(code):
        authorized(server, changes)


def test_without_a_location_the_datasets_is_used(server):
    with authorized(server, {"location": None}).session(assignment()) as opened:
        assert opened.run(PLAN)[PASSES].row["n"] == 0
