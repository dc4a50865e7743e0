import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from certification_pipeline_tests.fakes.bigquery import ApiError
from certification_pipeline_tests.warehouses.bigquery.tools import (
    BODY,
    PASSES,
    PLAN,
    assignment,
    authorized,
    inconclusive,
    plan_of,
    rows_where,
    run,
    session,
)

BUILD = "CREATE TEMP TABLE"
PASSING_FAULTS = [None, ApiError("backendError"), ApiError("rateLimitExceeded", status=429)]


@pytest.mark.parametrize("error", PASSING_FAULTS)
def test_a_lost_answer_to_any_request_never_bills_twice(server, error):
    with session(server) as opened:
        for method in ("dry_run", "insert_job", "get_job", "list_jobs", "get_query_results"):
            server.fail(method, error, after_acting=True)
        assert opened.run(PLAN)[PASSES].row["n"] == 0
    assert (server.calls.count("insert_job"), len(server.jobs)) == (2, 1)


def test_a_job_that_is_slow_to_show_after_a_conflict_is_waited_for(server):
    server.fail("insert_job", ApiError("duplicate"), after_acting=True)
    server.fail("get_job", ApiError("notFound"), times=2)
    assert run(server)[PASSES].row["n"] == 0
    assert len(server.jobs) == 1


def test_a_restart_finds_its_job_and_never_one_for_other_sql(server):
    assert run(server) == run(server, max_bytes_billed=10**9)
    assert len(server.jobs) == 1
    assert run(server, plan_of("SELECT -1 AS id", (PASSES,)))[PASSES].row["n"] == 1
    run(server, run_id="run2")
    assert len(server.jobs) == 3


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("quotaExceeded", "quota_exceeded"),
        ("rateLimitExceeded", "rate_limited"),
        ("jobBackendError", "backend_error"),
        ("accessDenied", "access_denied"),
        ("bytesBilledLimitExceeded", "cap_exceeded"),
        ("resourcesExceeded", "resources_exceeded"),
        ("somethingNew", "warehouse_error"),
    ],
)
def test_a_job_that_fails_for_no_fault_of_the_model_is_not_submitted_again(server, reason, code):
    server.statement_faults[BUILD] = ApiError(reason)
    with inconclusive(code):
        run(server)
    assert len(server.jobs) == 1


def test_an_outage_in_one_test_is_not_that_tests_fault(server):
    unlucky = rows_where("id = 777")
    server.statement_faults["777"] = ApiError("internalError", "while reading Ada Lovelace")
    answers = run(server, plan_of(BODY, (PASSES, unlucky)))
    assert answers[unlucky].code == "backend_error"
    assert "Ada" not in answers[unlucky].reason
    assert answers[PASSES].row["n"] == 0


@pytest.mark.parametrize(
    ("error", "code", "may_exist"),
    [
        (ApiError("quotaExceeded"), "quota_exceeded", False),
        (ApiError("rateLimitExceeded", status=429), "rate_limited", False),
        (ApiError("internalError"), "backend_error", True),
        (None, "connection_lost", True),
    ],
)
@pytest.mark.usefixtures("brief_retries")
def test_a_submission_that_keeps_failing_says_why(server, error, code, may_exist):
    server.fail("insert_job", error, times=10**6)
    with session(server) as opened:
        with inconclusive(code):
            opened.run(PLAN)
        assert bool(opened.receipt().jobs) == may_exist


@pytest.mark.usefixtures("brief_retries")
def test_a_job_that_can_no_longer_be_watched_is_cancelled(server):
    server.hold_jobs_with = BUILD
    server.fail("get_job", None, times=10**6)
    with inconclusive("connection_lost"):
        run(server)
    assert server.jobs[0].error.reason == "stopped"


def test_a_time_out_cancels_the_job(server):
    server.hold_jobs_with = BUILD
    with session(server, timeout_seconds=2) as opened:
        with inconclusive("timeout", "sandbox.timeout_seconds"):
            opened.run(PLAN)
        assert [job.id for job in opened.receipt().jobs] == [server.jobs[0].id]
    assert server.jobs[0].error.reason == "stopped"


def test_ctrl_c_cancels_the_job(server, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    server.hold_jobs_with = BUILD
    monkeypatch.setattr("google.cloud.bigquery.QueryJob.reload", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(server)
    assert server.jobs[0].error.reason == "stopped"


def test_cancelling_stops_every_session_and_starts_no_more(server):
    server.hold_jobs_with = BUILD
    warehouse = authorized(server)

    def work(run_id):
        with inconclusive("cancelled"), warehouse.session(assignment(run_id=run_id)) as opened:
            opened.run(PLAN)

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(work, run_id) for run_id in "abc"]
        while len(server.jobs) < 3 and not any(each.done() for each in running):
            time.sleep(0.01)
        warehouse.cancel()
    assert [each.exception() for each in running] == [None] * 3
    work("d")
    assert [job.error.reason for job in server.jobs] == ["stopped"] * 3
