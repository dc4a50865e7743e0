"""`certify run` on the sample project, through dbt and the real clients."""

import json
import shutil

import pytest

from certification_pipeline.demo.production import FAN_OUT
from certification_pipeline.ledger import Ledger
from certification_pipeline.render import markdown, terminal
from certification_pipeline.report import Report
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.fakes.bigquery import READER, FakeBigQuery
from certification_pipeline_tests.sample import ACCRUALS, built_sample
from certification_pipeline_tests.support import commit


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The sample with BigQuery as its production target, and the same data in DuckDB."""
    folder = built_sample(tmp_path_factory.mktemp("sample")).path
    shutil.rmtree(folder / ".certify")  # its catalog describes DuckDB
    policy = (folder / "certification.yml").read_text() + "  dbt: {target: bigquery}\n"
    commit(folder, "FIN-102: Move to BigQuery", {"certification.yml": policy})
    return folder


@pytest.fixture
def folder(demo, tmp_path):
    return shutil.copytree(demo, tmp_path / "finance")


@pytest.fixture
def server(demo):
    with FakeBigQuery() as server:
        server.copy_from(demo / "prod.duckdb")
        accruals = server.storage.tables[f"acme-prod.finance_marts.{ACCRUALS}"]
        accruals.partition_by, accruals.require_partition_filter = "accrual_date", True
        yield server


def run(folder, server, *arguments):
    variables = server.environment | {
        "BIGQUERY_API_ENDPOINT": server.url,
        "BIGQUERY_PROJECT": server.project,
        "BIGQUERY_LOCATION": server.location,
        "DBT_ENV_SECRET_BIGQUERY_TOKEN": server.token,
    }
    return invoke("run", *arguments, "--project-dir", folder, env=variables)


def sandboxes(done):
    return {
        result["name"]: next(gate for gate in result["gates"] if gate["gate"] == "sandbox")
        for result in json.loads(done.stdout)["results"]
    }


def test_a_fact_and_its_dimension_certify_with_one_script_each(folder, server):
    done = run(folder, server, ACCRUALS, "dim_client", "--format", "json")
    assert done.exit_code == 0, done.stdout + done.stderr
    assert {result["verdict"] for result in json.loads(done.stdout)["results"]} == {"certified"}
    evidence = [gate["sandbox"] for gate in sandboxes(done).values()]
    assert len(server.scripts) == len(evidence) == 2
    assert {job["id"] for each in evidence for job in each["jobs"]} == {j.id for j in server.jobs}
    assert sum(each["bytes_billed"] for each in evidence) == server.billed
    assert sum(each["cost_usd"] for each in evidence) == pytest.approx(server.billed / 2**40 * 6.25)
    assert {each["access"]["identity"] for each in evidence} == {READER}
    assert not any(job.temp_tables_left for job in server.jobs)
    report = Report.model_validate_json(done.stdout)
    for page in (terminal.text(report), markdown.page(report)):
        assert all(job["url"] in page for each in evidence for job in each["jobs"])
    assert server.token not in done.stdout + done.stderr


def test_the_fan_out_fails_with_the_same_counts_as_on_duckdb(folder, server):
    FAN_OUT.apply(folder)
    commit(folder, FAN_OUT.message)

    def seen(*arguments):
        done = run(folder, server, ACCRUALS, "--format", "json", *arguments)
        assert done.exit_code == 1, done.stdout + done.stderr
        gate = sandboxes(done)[ACCRUALS]
        tests = {test["test"]: (test["status"], test["failures"]) for test in gate["tests"]}
        comparison = gate["sandbox"]["comparison"]
        return tests, comparison["production_rows"], comparison["candidate_rows"]

    tests, production_rows, candidate_rows = on_bigquery = seen()
    assert on_bigquery == seen("--target", "prod")
    assert any(status == "fail" and failures for status, failures in tests.values())
    assert candidate_rows > production_rows


def test_a_dry_run_prints_the_script_and_bills_and_records_nothing(folder, server):
    done = run(folder, server, ACCRUALS, "--dry-run")
    assert done.exit_code == 0, done.stdout + done.stderr
    for words in ("CREATE TEMP TABLE", "-- Estimate: ", "back from today"):
        assert words in done.stdout
    assert server.jobs == []
    with Ledger.of(Settings(project_dir=folder)) as ledger:
        assert (ledger.states(), ledger.last_head()) == ({}, None)


def test_the_daily_budget_is_counted_across_runs(folder, server):
    budget, dimensions = 100 * 2**20, ("dim_client", "dim_date", "dim_pricing_schedule")
    policy = (folder / "certification.yml").read_text() + f"  daily_byte_budget: {budget}\n"
    commit(folder, "FIN-103: Set a budget", {"certification.yml": policy})
    first = sandboxes(run(folder, server, *dimensions, "--format", "json")).values()
    assert {gate.get("reason_code") for gate in first} == {None, "daily_budget"}
    billed = server.billed
    assert 0 < billed <= budget
    [again] = sandboxes(run(folder, server, "dim_account", "--format", "json")).values()
    assert (again["reason_code"], server.billed) == ("daily_budget", billed)
