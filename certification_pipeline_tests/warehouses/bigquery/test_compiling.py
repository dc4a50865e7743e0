"""The guard that dbt's process installs, here on a client of the test's own."""

import runpy
from contextlib import closing

import pytest
from google.api_core.exceptions import GoogleAPICallError
from google.cloud.bigquery import Client, QueryJob

from certification_pipeline.warehouses.bigquery import Profile
from certification_pipeline_tests.warehouses.bigquery.tools import (
    BODY,
    MIB,
    PLAN,
    assignment,
    authorized,
    inconclusive,
    target,
)

CAPPED = assignment(max_bytes_billed=35 * MIB)


@pytest.fixture
def warehouse(server):
    with closing(authorized(server)) as warehouse:
        yield warehouse


@pytest.fixture
def client(server, warehouse, monkeypatch):
    monkeypatch.setattr(Client, "query", Client.query)  # so that it is put back
    guard = warehouse.compile_output(CAPPED)["guard"]
    for _ in range(2):
        runpy.run_path(guard["script"])["install"](**guard["arguments"])
    guarded, Client.query = Client.query, Client.query.unguarded
    with Profile(target(server)).client() as client:
        yield lambda sql: list(guarded(client, query=sql, job_retry=None).result())


def test_its_queries_share_the_cap_with_each_other_and_with_the_session(server, warehouse, client):
    assert len(client(BODY)) == len(client(BODY)) == 20
    with warehouse.session(CAPPED) as session, inconclusive("over_cap", "15.0 MiB left"):
        session.run(PLAN)
    assert [job.id for job in session.receipt().jobs] == [job.id for job in server.jobs]
    client(BODY)
    with pytest.raises(Exception, match="used up"):
        client(BODY)
    assert warehouse.compile_receipt(CAPPED).bytes_billed == server.billed == 30 * MIB


def test_a_script_gets_a_share_for_each_statement_and_a_loop_none(server, client):
    with pytest.raises(GoogleAPICallError):
        client(f"{BODY};" * 4)
    with pytest.raises(Exception, match="has a loop"):
        client(f"LOOP {BODY}; END LOOP;")
    assert server.billed == 0


def test_a_query_that_dbt_left_running_is_cancelled(server, warehouse, client, monkeypatch):
    def killed(*_, **__):
        raise KeyboardInterrupt

    server.hold_jobs_with = "fees"
    monkeypatch.setattr(QueryJob, "result", killed)
    with pytest.raises(KeyboardInterrupt):
        client(BODY)
    assert warehouse.compile_receipt(CAPPED).bytes_billed == 35 * MIB
    warehouse.close()
    assert server.jobs[0].error.reason == "stopped"
