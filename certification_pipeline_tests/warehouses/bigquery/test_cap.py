from contextlib import suppress

import pytest

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Plan
from certification_pipeline_tests.warehouses.bigquery.tools import (
    BODY,
    MIB,
    PASSES,
    PLAN,
    assignment,
    inconclusive,
    plan_of,
    rows_where,
    run,
    session,
    target,
)

NEWEST = "SELECT MAX(id) FROM `acme-prod`.marts.fees"


@pytest.fixture
def fees(server):
    """Each of its two columns is 20 MiB."""
    table = server.storage.tables["acme-prod.marts.fees"]
    table.bytes_per_value = MIB
    return table


def test_over_the_cap_no_script_is_submitted(server, fees):
    server.add_table("marts.tiny", "SELECT 1 AS id")
    plan = plan_of(f"{BODY} JOIN `acme-prod`.marts.tiny USING (id)", (PASSES,))
    words = "acme-prod.marts.fees (40.0 MiB), acme-prod.marts.tiny", "`sandbox.max_bytes_billed`"
    with session(server, max_bytes_billed=50 * MIB) as opened:
        with inconclusive("over_cap", *words):
            opened.run(plan)
        assert opened.receipt().bytes_estimated > 50 * MIB
    assert server.jobs == []


def test_the_minimum_charges_count(server):
    with inconclusive("over_cap", "20.0 MiB"):
        run(server, max_bytes_billed=20 * MIB - 1)
    assert run(server, max_bytes_billed=20 * MIB)[PASSES].row["n"] == 0
    assert server.billed == 20 * MIB


def test_the_job_carries_its_limits_and_labels(server):
    with session(server, max_bytes_billed=500 * MIB, timeout_seconds=100) as opened:
        opened.run(PLAN)
        [reported] = opened.receipt().jobs
    [job] = server.jobs
    query = job.configuration["query"]
    assert int(query["scriptOptions"]["statementByteBudget"]) == 250 * MIB
    assert (int(query["maximumBytesBilled"]), query["useQueryCache"]) == (500 * MIB, False)
    assert 0 < int(job.configuration["jobTimeoutMs"]) <= 100_000
    assert job.configuration["labels"] == {
        "certify_model": "finance_fees_v2",
        "certify_commit": "9f2c",
        "certify_run": "run1",
    }
    assert (reported.id, reported.bytes_billed) == (job.id, job.billed)
    assert f"project=acme-prod&j=bq:EU:{job.id}" in reported.url


@pytest.mark.parametrize("hidden_by", [{"external": True}, {"row_filter": "id < 5"}])
def test_a_missing_estimate_is_refused_unless_the_policy_allows_it(server, fees, hidden_by):
    vars(fees).update(hidden_by)
    with inconclusive("no_estimate", "run_under_cap"):
        run(server)
    assert server.jobs == []
    with session(server, unestimated="run_under_cap") as opened:
        assert opened.run(PLAN)[PASSES].row["n"] == 0
        assert opened.receipt().bytes_estimated is None


def test_row_level_security_is_said_and_its_hidden_bill_is_not_zero(server, fees):
    fees.row_filter = "id < 5"
    everything = rows_where("TRUE")
    with session(server, unestimated="run_under_cap", max_bytes_billed=500 * MIB) as opened:
        assert opened.newest(NEWEST) == 4
        assert opened.run(plan_of(BODY, (everything,)))[everything].row["n"] == 4
        with inconclusive("over_cap"):
            opened.run(PLAN)
        receipt = opened.receipt()
    assert "Row-level security" in receipt.notes[0]
    assert receipt.bytes_billed == 500 * MIB


def test_a_wrong_estimate_is_stopped_by_the_statements_budget(server, fees):
    fees.estimate_factor = 0.01
    with inconclusive("cap_exceeded"):
        run(server, max_bytes_billed=30 * MIB)
    assert server.billed == 0


@pytest.mark.parametrize("cap", [45, 65, 85, 130, 250])
@pytest.mark.parametrize("misleads", [{"estimate_factor": 0.01}, {"row_filter": "TRUE"}])
def test_the_statements_together_never_pass_the_cap(server, fees, cap, misleads):
    """The server holds each statement alone to the job's limit."""
    vars(fees).update(misleads)
    probes = tuple(rows_where(f"fee > {n}", "`acme-prod`.marts.fees", many=n < 2) for n in range(4))
    with suppress(Inconclusive):
        run(server, plan_of(BODY, probes), max_bytes_billed=cap * MIB, unestimated="run_under_cap")
    assert server.billed <= cap * MIB
    assert server.billed or cap < 250
    assert server.sessions == {}


def test_a_probe_that_the_running_total_leaves_no_share_for_says_so(server, fees):
    fees.estimate_factor = 0.01
    dear = [rows_where(f"id + fee < -{n}", "`acme-prod`.marts.fees", many=True) for n in range(3)]
    answers = run(server, Plan((), tuple(dear)), max_bytes_billed=100 * MIB)
    assert (answers[dear[1]].row["n"], answers[dear[2]].code) == (0, "cap_exceeded")


def test_a_model_that_reads_over_half_the_cap_is_counted_once_and_tested(server, fees):
    fees.bytes_per_value = 28 * MIB  # 1.1 GiB in all
    fails, others = rows_where("id = 3"), tuple(rows_where(f"id = -{n}") for n in range(3))
    with session(server) as opened:
        answers = opened.run(plan_of(BODY, (fails, *others)))
        assert opened.receipt().bytes_estimated == 1130 * MIB
    assert [answers[probe].row["n"] for probe in (fails, *others)] == [1, 0, 0, 0]
    assert [row["id"] for row in answers[fails].sample] == [3]
    assert (server.billed, server.sessions) == (1140 * MIB, {})


def test_samples_stop_at_the_cap_and_the_verdicts_stand(server):
    probes = tuple(rows_where(f"id = {n}") for n in range(1, 7))
    answers = run(server, plan_of(BODY, probes), max_bytes_billed=65 * MIB)
    assert [answers[probe].row["n"] for probe in probes] == [1] * 6
    assert [len(answers[probe].sample) for probe in probes] == [1, 1, 0, 0, 0, 0]
    assert server.billed == 40 * MIB


def test_all_of_a_models_jobs_share_one_cap(server):
    with session(server, max_bytes_billed=45 * MIB) as opened:
        assert opened.newest(NEWEST) == 20
        opened.run(PLAN)
        with inconclusive("over_cap", "15.0 MiB left"):
            opened.run(plan_of(f"{BODY} WHERE TRUE", (PASSES,)))
    caps = [int(job.configuration["query"]["maximumBytesBilled"]) for job in server.jobs[:2]]
    assert caps == [20 * MIB, 35 * MIB]


def test_what_only_informs_is_left_out_when_it_does_not_fit(server):
    server.add_table("marts.big", "SELECT 1 AS id", bytes_per_value=900 * MIB)
    cheap = rows_where("id < -1", optional=True)
    dear = rows_where("id < 0", "`acme-prod`.marts.big", optional=True)
    with session(server, max_bytes_billed=100 * MIB) as opened:
        assert opened.run(plan_of(BODY, (PASSES, dear, cheap))).keys() == {PASSES, cheap}
        assert "did not all fit" in opened.receipt().notes[0]


@pytest.mark.parametrize(("own", "used"), [(None, 900), (0, 900), (10**15, 900), ("500", 500)])
def test_dbt_gets_the_same_identity_under_the_cap(server, own, used):
    profile = target(server, maximum_bytes_billed=own, impersonate_service_account="a@example.com")
    output = open_warehouse(profile, SandboxPolicy(max_bytes_billed=900)).compile_output(
        assignment(max_bytes_billed=900)
    )
    assert output["maximum_bytes_billed"] == used
    assert (output["token"], output["impersonate_service_account"]) == (
        server.token,
        "a@example.com",
    )
    assert server.calls == []
