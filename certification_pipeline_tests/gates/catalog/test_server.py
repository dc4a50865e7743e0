"""The gate against a loopback DataHub, through the real SDK."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from certification_pipeline.catalogs import open_catalog
from certification_pipeline.pipeline.sql import check_texts, open_checker
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.publish.destinations import open_destination
from certification_pipeline.publish.sql_outcomes import record_outcomes
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.fakes.datahub import OUTAGES, DataHub, dataset_urn, query, table
from certification_pipeline_tests.gates.catalog.checking import (
    FINANCE,
    POLICY,
    check_project,
    model,
    node,
    project_of,
)
from certification_pipeline_tests.support import CASES

RECORDS = json.loads(FINANCE.read_text())
EVERY_QUESTION = """create or replace table fx_rates as select nope from invoices
join customers using (customer_id), paymentz"""
IMPATIENT = DataHubPolicy(timeout_seconds=1.5)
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


def checked(source, texts, **changes):
    checker = open_checker(Settings(catalog=str(source)), "bigquery", "acme-prod", "finance")
    policy = checker.policy.model_copy(update=changes)
    catalog = open_catalog(str(source), "bigquery", policy.datahub)
    return check_texts(replace(checker, policy=policy, catalog=catalog), texts)


def gate(hub, sql=EVERY_QUESTION, **policy):
    return checked(hub.url, {"a.sql": sql}, **policy).report.results[0].gates[0]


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
def test_an_outage_gives_no_findings_and_names_its_cause(outage):
    with DataHub(RECORDS) as hub:
        hub.fail(outage)
        result = gate(hub, datahub=IMPATIENT if CAUSES[outage] == "timeout" else POLICY.datahub)
    assert (result.status, result.findings) == ("inconclusive", ())
    assert result.reason_code == f"catalog_{CAUSES[outage]}"


def test_a_failure_at_any_request_leaves_only_true_findings_and_no_silent_gap():
    with DataHub(RECORDS) as hub:
        sound = gate(hub)
        assert sound.status == "failed"
        for after in range(len(hub.requests)):
            hub.fail("proxy_404", after)
            result = gate(hub)
            if result.status == "inconclusive":
                assert result.findings == ()
            else:
                assert result.errors == sound.errors
                assert "HTTP 404" in str(result.rules_not_run)


@pytest.mark.parametrize("outage", ["forbidden", "partial_graphql", "hang"])
@pytest.mark.parametrize(
    ("question", "rule"), [("Lineage", "blast_radius"), ("listQueries", "unvetted_join")]
)
def test_without_lineage_or_history_only_its_rule_is_unchecked(outage, question, rule):
    with DataHub(RECORDS) as hub:
        sound = gate(hub)
        hub.fail(outage, only=question)
        result = gate(hub, datahub=IMPATIENT if outage == "hang" else POLICY.datahub)
    assert list(result.rules_not_run) == [rule]
    assert list(result.findings) == [f for f in sound.findings if f.rule != rule]


def test_a_rule_that_blocks_is_not_passed_for_want_of_an_answer():
    sql = "select 1 from invoices join customers using (customer_id)"
    with DataHub(RECORDS) as hub:
        hub.fail("forbidden", only="listQueries")
        lenient, strict = gate(hub, sql), gate(hub, sql, rules={"unvetted_join": "error"})
    assert (lenient.status, strict.status) == ("passed", "inconclusive")
    assert "View Entity Queries" in strict.reason


def test_a_snapshot_holds_no_value_of_a_recorded_query_and_still_vets_joins(tmp_path):
    recorded = """-- for SECRET1
        declare who string default 'SECRET2';
        select /*+ SECRET3 */ r"SECRET4", b'SECRET5', '''SECRET6''', 4711.5, 0x4711, 1e4711
        from my-project-123.d.a join `my-project-123.d.b` b on a.x = b.x  # SECRET7
        where a.day > date '4711-01-01' - interval 4711 day and a.y in (-4711) limit 4711;
        this is SECRET8 and no SQL"""
    a, b = (f"my-project-123.d.{name}" for name in "ab")
    records = table(a, ["x", "y", "day"]) + table(b, ["x"]) + query(recorded, [dataset_urn(a)])
    with DataHub(records) as hub:
        assert (
            invoke("snapshot", "--catalog", hub.url, "--output", tmp_path / "s.json").exit_code == 0
        )
    assert not re.search(r"SECRET|\b(0x|1e)?4711\b", (tmp_path / "s.json").read_text())
    texts = {key: f"select 1 from `{a}` a join `{b}` b on a.{key} = b.x" for key in "xy"}
    vetted, unvetted = checked(tmp_path / "s.json", texts).report.results
    assert (vetted.findings, vetted.gates[0].rules_not_run) == ([], None)
    assert [finding.rule for finding in unvetted.findings] == ["unvetted_join"]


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


def test_the_commands_snapshot_check_and_publish(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.sql").write_text("select totl_amount from `acme-prod.finance.invoices`")
    arguments = ("sql", "a.sql", "--dialect", "bigquery", "--catalog")
    with DataHub(RECORDS) as hub:
        copied = invoke("snapshot", "--catalog", hub.url, "--output", "s.json")
        published = invoke(*arguments, hub.url, "--publish")
    frozen = invoke(*arguments, "s.json")
    assert (copied.exit_code, published.exit_code, frozen.exit_code) == (0, 1, 1)
    assert hub.health(dataset_urn("acme-prod.finance.invoices"))["sql.phantom_column"] == "FAILURE"
    assert "Did you mean `total_amount`?" in frozen.stdout and "frozen since" in frozen.stdout
