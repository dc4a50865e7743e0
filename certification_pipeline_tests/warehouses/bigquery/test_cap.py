import pytest

from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Plan
from certification_pipeline_tests.warehouses.bigquery.tools import (
    BODY,
    MIB,
    PASSES,
    PLAN,
    inconclusive,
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
    plan = Plan(f"{BODY} JOIN `acme-prod`.marts.tiny USING (id)", (PASSES,))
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
    assert query["maximumBytesBilled"] == query["scriptOptions"]["statementByteBudget"]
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
        assert opened.run(Plan(BODY, (everything,)))[everything].row["n"] == 4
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


def test_a_wrong_estimate_is_stopped_by_the_running_total(server, fees):
    fees.estimate_factor = 0.01
    assert run(server, max_bytes_billed=45 * MIB)[PASSES].code == "cap_exceeded"
    assert (server.billed, server.jobs[0].temp_tables_left) == (40 * MIB, [])


def test_samples_stop_at_the_cap_and_the_verdicts_stand(server):
    probes = tuple(rows_where(f"id = {n}") for n in range(1, 7))
    answers = run(server, Plan(BODY, probes), max_bytes_billed=45 * MIB)
    assert [answers[probe].row["n"] for probe in probes] == [1] * 6
    assert [len(answers[probe].sample) for probe in probes] == [1, 1, 0, 0, 0, 0]
    assert server.billed == 40 * MIB


def test_all_of_a_models_jobs_share_one_cap(server):
    with session(server, max_bytes_billed=45 * MIB) as opened:
        assert opened.newest(NEWEST) == 20
        opened.run(PLAN)
        with inconclusive("over_cap", "15.0 MiB left"):
            opened.run(Plan(f"{BODY} WHERE TRUE", (PASSES,)))
    caps = [int(job.configuration["query"]["maximumBytesBilled"]) for job in server.jobs]
    assert caps == [20 * MIB, 35 * MIB]


def test_what_only_informs_is_left_out_when_it_does_not_fit(server):
    server.add_table("marts.big", "SELECT 1 AS id", bytes_per_value=900 * MIB)
    cheap = rows_where("id < -1", optional=True)
    dear = rows_where("id < 0", "`acme-prod`.marts.big", optional=True)
    with session(server, max_bytes_billed=100 * MIB) as opened:
        assert opened.run(Plan(BODY, (PASSES, dear, cheap))).keys() == {PASSES, cheap}
        assert "did not all fit" in opened.receipt().notes[0]


@pytest.mark.parametrize(("own", "used"), [(None, 900), (0, 900), (10**15, 900), ("500", 500)])
def test_dbt_gets_the_same_identity_under_the_cap(server, own, used):
    profile = target(server, maximum_bytes_billed=own, impersonate_service_account="a@example.com")
    output = open_warehouse(profile, SandboxPolicy(max_bytes_billed=900)).compile_output()
    assert output["maximum_bytes_billed"] == used
    assert (output["token"], output["impersonate_service_account"]) == (
        server.token,
        "a@example.com",
    )
    assert server.calls == []
