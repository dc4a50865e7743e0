"""The gate against a loopback DataHub, through the real SDK."""

import json
from datetime import UTC, datetime

import pytest

from certification_pipeline.catalogs import open_catalog
from certification_pipeline.catalogs.datahub import connection
from certification_pipeline.pipeline.sql import check_texts, open_checker
from certification_pipeline.publish.destinations import open_destination
from certification_pipeline.publish.sql_outcomes import record_outcomes
from certification_pipeline.settings import Settings
from certification_pipeline_tests.fakes.datahub import OUTAGES, DataHub, dataset_urn, table
from certification_pipeline_tests.gates.catalog.checking import (
    FINANCE,
    POLICY,
    check_project,
    model,
    node,
    project_of,
)
from certification_pipeline_tests.support import CASES, certify

RECORDS = json.loads(FINANCE.read_text())
EVERY_QUESTION = """create or replace table fx_rates as select nope from invoices
join customers using (customer_id), paymentz"""
CAUSES = {
    "bad_token": "unauthorized",
    "forbidden": "forbidden",
    "login_page": "login_page",
    "proxy_404": "not_found",
    "server_error": "unavailable",
    "other_service": "bad_response",
    "refused": "unreachable",
    "hang": "timeout",
    "trickle": "timeout",
    "dropped": "unreachable",
    "partial_graphql": "partial_data",
}


def checked(source, texts):
    checker = open_checker(Settings(catalog=str(source)), "bigquery", "acme-prod", "finance")
    return check_texts(checker, texts)


def gate(hub):
    return checked(hub.url, {"a.sql": EVERY_QUESTION}).report.results[0].gates[0]


@pytest.mark.parametrize("version", ["1.3.0", "1.6.0"])
def test_a_server_gives_the_findings_of_a_file(version):
    cases = map(json.loads, (CASES / "sql" / "cases.jsonl").read_text().splitlines())
    texts = {case["id"]: case["sql"] for case in cases}
    with DataHub(RECORDS, version=version) as hub:
        live = checked(hub.url, texts).report.results
    frozen = checked(FINANCE, texts).report.results
    assert [result.findings for result in live] == [result.findings for result in frozen]
    assert live[0].gates[0].notes == ()
    assert "frozen since 2026-01-01" in frozen[0].gates[0].notes[0]


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_gives_no_findings_and_names_its_cause(outage, monkeypatch):
    assert connection.SECONDS_PER_REQUEST <= 10  # paid once, of the 15 that are promised
    if CAUSES[outage] == "timeout":
        monkeypatch.setattr(connection, "SECONDS_PER_REQUEST", 0.5)
    with DataHub(RECORDS) as hub:
        hub.fail(outage)
        result = gate(hub)
    assert (result.status, result.findings) == ("inconclusive", ())
    assert result.reason_code == f"catalog_{CAUSES[outage]}"


def test_a_failure_at_any_request_gives_no_findings():
    with DataHub(RECORDS) as hub:
        assert gate(hub).status == "failed"
        for after in range(len(hub.requests)):
            hub.fail("proxy_404", after)
            result = gate(hub)
            assert (result.status, result.findings) == ("inconclusive", ()), after


def test_the_token_is_sent_and_never_shown(monkeypatch):
    with DataHub(RECORDS, token="right-token") as hub:
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", "wrong-token")
        refused = gate(hub)
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", "right-token")
        assert gate(hub).status == "failed"
    assert refused.reason_code == "catalog_unauthorized"
    assert "wrong-token" not in refused.model_dump_json()


def test_200_models_take_at_most_20_requests():
    names = [f"Model{number}" for number in range(200)]
    columns = {f"c{number}": ["PII"] * (number == 0) for number in range(12)}
    records = [r for name in ["raw", *names] for r in table(f"p.d.{name}", columns)]
    project = project_of(node("raw"), *(model(name, "select * from {raw}") for name in names))
    policy = POLICY.model_copy(update={"rules": {"blast_radius": "off"}})
    with DataHub(records) as hub:
        results = check_project(project, open_catalog(hub.url, "bigquery", policy.datahub), policy)
    assert {(result.status, result.findings) for result in results.values()} == {("passed", ())}
    assert len(hub.requests) <= 20


def test_outcomes_are_published_on_the_datasets_that_they_are_about():
    invoices, rates = (dataset_urn(f"acme-prod.finance.{n}") for n in ("invoices", "legacy_rates"))
    texts = {
        "a.sql": "select totl from invoices",
        "b.sql": "select rate from invoices, legacy_rates",
    }
    with DataHub(RECORDS) as hub, open_destination(Settings(catalog=hub.url), "") as destination:
        delivery = record_outcomes(destination, checked(hub.url, texts).outcomes, datetime.now(UTC))
    assert delivery.complete
    assert hub.health(invoices) == {
        "sql.phantom_column": "FAILURE",
        "sql.deprecated_source": "SUCCESS",
    }
    assert hub.health(rates) == {
        "sql.phantom_column": "SUCCESS",
        "sql.deprecated_source": "SUCCESS",
    }


def test_the_commands_snapshot_check_and_publish(tmp_path):
    (tmp_path / "a.sql").write_text("select totl_amount from `acme-prod.finance.invoices`")
    arguments = ("sql", "a.sql", "--dialect", "bigquery", "--catalog")
    with DataHub(RECORDS) as hub:
        copied = certify("snapshot", "--catalog", hub.url, "--output", "s.json", cwd=tmp_path)
        published = certify(*arguments, hub.url, "--publish", cwd=tmp_path)
    frozen = certify(*arguments, "s.json", cwd=tmp_path)
    assert (copied.returncode, published.returncode, frozen.returncode) == (0, 1, 1)
    assert hub.health(dataset_urn("acme-prod.finance.invoices"))["sql.phantom_column"] == "FAILURE"
    assert "Did you mean `total_amount`?" in frozen.stdout and "frozen since" in frozen.stdout
