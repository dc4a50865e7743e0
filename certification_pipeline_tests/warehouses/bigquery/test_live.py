"""The promises, as seen from the client alone, so that they can be put to the real BigQuery.

Each also runs on the loopback server, which keeps this file working. See docs/untested.md.
"""

import os
import threading
from pathlib import Path
from uuid import uuid4

import pytest

from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Column, Relation
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses.base import Probe, QueryError
from certification_pipeline.warehouses.bigquery import BigQuery, Profile
from certification_pipeline.warehouses.bigquery.billing import Estimate
from certification_pipeline_tests.fakes.bigquery import READER
from certification_pipeline_tests.warehouses.bigquery.tools import (
    CANDIDATE,
    MIB,
    assignment,
    inconclusive,
    plan_of,
    rows_where,
)

WORDS = Relation("bigquery-public-data", "samples", "shakespeare")
BODY = f"SELECT word, word_count FROM `{WORDS}`"
PASSES, FAILS = rows_where("word_count < 0"), rows_where("word_count > 0")
BREAKS = "CAST(CONCAT('x', word) AS INT64)"
LIVE = pytest.param(
    "live",
    marks=[
        pytest.mark.live,
        pytest.mark.skipif(
            not os.environ.get("LIVE_BIGQUERY_PROJECT"), reason="LIVE_BIGQUERY_PROJECT is not set"
        ),
    ],
)


@pytest.fixture(params=["loopback", LIVE])
def output(request):
    """A dbt target. `writer_token` is that of an identity which can write."""
    if request.param == "live":
        return {
            "type": "bigquery",
            "method": "oauth-secrets",
            "project": os.environ["LIVE_BIGQUERY_PROJECT"],
            "dataset": "unused",
            "location": "US",
            "token": os.environ["LIVE_BIGQUERY_TOKEN"],
            "writer_token": os.environ.get("LIVE_BIGQUERY_WRITER_TOKEN"),
        }
    server = request.getfixturevalue("server")
    server.add_table(str(WORDS), "SELECT 'be' AS word, 2 AS word_count")
    server.iam.grant(READER, "dataViewer", WORDS.database)
    server.iam.grant("writer@example.com", "user", server.project)
    server.hold_jobs_with = "CROSS JOIN"
    return server.profile(writer_token=server.iam.issue_token("writer@example.com"))


@pytest.fixture
def warehouse(output):
    warehouse = BigQuery(Target("live", "live", output, Path()), SandboxPolicy())
    warehouse.authorize([WORDS])
    return warehouse


@pytest.fixture
def client(output):
    with Profile(Target("live", "live", output, Path())).client() as client:
        yield client


def session(warehouse, run_id=None, **options):
    options = {"max_bytes_billed": 200 * MIB} | options
    return warehouse.session(assignment(run_id=run_id or uuid4().hex, **options))


def test_each_test_gets_its_own_answer_and_the_table_is_dropped(warehouse, client):
    invalid, breaks = rows_where("wrod = ''"), rows_where(f"{BREAKS} > 0")
    contract = Column("word", data_type="string"), Column("word_count", data_type="int64")
    with session(warehouse) as opened:
        answers = opened.run(plan_of(BODY, (PASSES, invalid, breaks, FAILS), contract))
        [job] = opened.receipt().jobs
    assert (answers[PASSES].row["n"], answers[PASSES].sample) == (0, [])
    assert 1 <= len(answers[FAILS].sample) <= 5
    assert (answers[invalid].saw_data, answers[breaks].saw_data) == (False, True)
    assert 0 < job.bytes_billed <= 200 * MIB
    assert next(iter(client.list_jobs(parent_job=job.id))).statement_type == "DROP_TABLE"


def test_a_passing_model_bills_no_more_than_its_estimate(warehouse):
    functions = ("CREATE TEMP FUNCTION unchanged(x INT64) AS (x)",)
    body = f"SELECT unchanged(word_count) AS word_count FROM `{WORDS}`"
    with session(warehouse) as opened:
        opened.run(
            plan_of(
                body, tuple(rows_where(f"word_count = -{n}") for n in range(3)), setup=functions
            )
        )
        receipt = opened.receipt()
    assert 0 < receipt.bytes_billed <= receipt.bytes_estimated


def test_a_model_that_breaks_on_the_data_is_at_fault(warehouse):
    with session(warehouse) as opened, pytest.raises(QueryError):
        opened.run(plan_of(f"SELECT {BREAKS} AS word_count FROM `{WORDS}`", (PASSES,)))


def test_the_cap_holds_when_the_estimate_is_wrong(warehouse, monkeypatch):
    monkeypatch.setattr(Estimate, "of", lambda *_: Estimate(0))
    with session(warehouse, max_bytes_billed=25 * MIB) as opened:
        opened.run(plan_of(BODY, tuple(rows_where(f"word_count > -{n}") for n in range(5))))
        assert 0 < opened.receipt().bytes_billed <= 25 * MIB


def test_a_table_outlives_its_script_when_the_cap_needs_a_second(warehouse):
    with session(warehouse, max_bytes_billed=35 * MIB) as opened:
        many = Probe(f"SELECT word FROM {CANDIDATE} LIMIT 1", many=True)
        answers = opened.run(plan_of(BODY, (PASSES, many)))
        assert (answers[PASSES].row["n"], len(answers[many].rows)) == (0, 1)
        assert len(opened.receipt().jobs) == 2


def test_a_repeat_finds_the_first_job(warehouse):
    run_id, seen = uuid4().hex, []
    for _ in range(2):
        with session(warehouse, run_id) as opened:
            seen.append((opened.run(plan_of(BODY, (PASSES,))), opened.receipt().jobs))
    assert seen[0] == seen[1]


def test_cancelling_stops_the_job(warehouse, client, output):
    slow = f"""
        SELECT SUM(LENGTH(CONCAT(a.word, b.word))) AS word_count
        FROM `{WORDS}` AS a CROSS JOIN `{WORDS}` AS b"""
    with session(warehouse) as opened:

        def cancel_once_submitted():
            while not (opened.receipt().jobs or over.wait(0.02)):
                pass
            warehouse.cancel()

        over = threading.Event()
        threading.Thread(target=cancel_once_submitted).start()
        try:
            with inconclusive("cancelled"):
                opened.run(plan_of(slow, (PASSES,)))
        finally:
            over.set()
        [job] = opened.receipt().jobs
    found = client.get_job(job.id, location=output["location"])
    assert "cancel" in str(found.exception(timeout=120))


def test_an_identity_that_can_write_is_refused(output):
    if not output["writer_token"]:
        pytest.skip("LIVE_BIGQUERY_WRITER_TOKEN is not set")
    writer = Target("live", "live", output | {"token": output["writer_token"]}, Path())
    with inconclusive("writable_identity"):
        BigQuery(writer, SandboxPolicy()).authorize([])
