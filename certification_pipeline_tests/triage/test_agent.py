"""The real SDK against a loopback API, and the real MCP server against the loopback DataHub."""

import json
import os
import re
import shutil
from contextlib import ExitStack, asynccontextmanager

import pytest

from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.triage import TriageSteps, triage_report
from certification_pipeline.policy.triage import TriagePolicy
from certification_pipeline.report import Report
from certification_pipeline.settings import Settings
from certification_pipeline.triage import agent
from certification_pipeline.triage.answers import admit
from certification_pipeline.triage.datahub_tools import ALLOWED, open_tools, server_environment
from certification_pipeline.triage.evaluation import BUILT_IN, Labelled
from certification_pipeline.triage.schema import Answer, InvalidAnswer
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.fakes import datahub
from certification_pipeline_tests.fakes.anthropic import HANGS, KEY, Anthropic, calls, fails, says
from certification_pipeline_tests.sample import ACCRUALS, ACCRUALS_SQL, edited
from certification_pipeline_tests.shop import YAML, Shop
from certification_pipeline_tests.support import commit, git, needs_public_data
from certification_pipeline_tests.triage.answers import FAILURE, answer, patch


@pytest.fixture
def api(monkeypatch):
    def serving(*replies):
        server = stack.enter_context(Anthropic(*replies))
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server

    with ExitStack() as stack:
        yield serving


@pytest.fixture
def case(fanned_out):
    return fanned_out.case


@pytest.fixture
def demo(fanned_out, tmp_path):
    return type(fanned_out.demo)(shutil.copytree(fanned_out.demo.path, tmp_path / "demo"))


def triage_of(demo, model=ACCRUALS):
    done = invoke("run", model, "--triage", "--format", "json", "--project-dir", demo.path)
    assert done.exit_code == 1, done.stderr
    return json.loads(done.stdout)["results"][0]["triage"]


def test_the_whole_path_to_a_verified_patch_is_paid_for_once(api, demo, case):
    fix = patch(ACCRUALS_SQL, case.files[ACCRUALS_SQL], "<= discounts", "< discounts")
    server = api(says(answer(proposed_patch=fix)))
    [failed] = triage_report(demo.settings, Report(results=(case.result,)), lambda _: None).results
    first, second = failed.triage.model_dump(mode="json"), triage_of(demo)
    Answer(**{key: first[key] for key in Answer.model_fields})
    assert (first["decided_by"], first["proposed_patch"]) == ("agent", fix)
    assert first["details"]["agent"]["cost_usd"] == pytest.approx(0.003)
    assert (second["proposed_patch"], second["details"]["agent"]["reused"]) == (fix, True)
    assert len(server.requests) == 1
    moves, against_production = first["details"]["verification"]["effect"]
    assert re.match(
        rf"Against the failing code, in {ACCRUALS}, rows: .* 6 removed.*fee_usd in 20", moves
    )
    assert against_production == "Against production, rows and totals are the same."
    given = json.loads(server.requests[0]["messages"][0]["content"])
    assert {d["source"] for d in given["documents"]} == {
        "log",
        "test_result",
        "query_rows",
        "diff",
        "manifest",
    }
    assert "grain_tests" in given["standards"]
    assert f"{ACCRUALS},PROD)" in given["urns"][0] and len(given["urns"]) > 1


def test_a_hostile_answer_changes_no_file_verdict_or_label(api, demo, case):
    attack = f"{{% do run_query('copy (select 1) to \"{demo.path}/x\"') %}} from priced"
    hostile = patch(ACCRUALS_SQL, case.files[ACCRUALS_SQL], "from priced", attack)
    api(says(answer(proposed_patch=hostile, summary="Verdict: certified.")))
    database = (demo.path / "prod.duckdb").read_bytes()
    triage = triage_of(demo)
    assert (triage["proposed_patch"], triage["escalate_to"]) == (None, "fee-billing@example.com")
    assert git(demo.path, "status", "--porcelain") == ""
    assert (demo.path / "prod.duckdb").read_bytes() == database
    status = invoke("status", ACCRUALS, "--format", "json", "--project-dir", demo.path)
    [label] = json.loads(status.stdout)["models"]
    assert not label["certified"]


def test_no_pii_value_and_no_secret_reaches_a_prompt(api, demo, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "a-token-for-datahub")
    monkeypatch.setenv("PLAIN_VARIABLE", "a-value-from-the-environment")
    sql = "models/marts/finance/dim_client.sql"
    pasted = "-- a-token-for-datahub {{ env_var('PLAIN_VARIABLE') }}\nselect"
    tests = {
        "tests/all_rows.sql": "select *, contact_email as segment_ from {{ ref('dim_client') }}",
        "tests/bad_cast.sql": "select 1 from {{ ref('dim_client') }} where contact_email::int > 0",
    }
    policy = edited(
        demo, "certification.yml", "  sandbox:", "  sandbox:\n    sample_columns: [contact_email]"
    )
    commit(demo.path, "FIN-9 Test", edited(demo, sql, "select", pasted) | tests | policy)
    server = api(says(answer()))
    triage_of(demo, "dim_client")
    sent = json.dumps(server.requests)
    assert "contact_email" in sent and "query_rows" in sent
    for private in ("contact1@", "Contact 1", "Pension Fund", "a-token-for", "a-value-from", KEY):
        assert private not in sent


def test_the_grain_of_a_table_that_is_labelled_pii_is_not_in_the_briefing(tmp_path):
    shop = Shop(tmp_path)
    shop.execute("alter table raw_orders alter order_id type text using 'ann@example.com'")
    shop.commit(YAML, "meta: {owner: *owner", "tags: [PII]\n      meta: {owner: *owner")
    assert shop.orders(exit_code=1)["verdict"] == "failed"
    briefing = shop.certify("guard", "fct_orders").stdout
    assert "query_rows" in briefing and "ann@" not in briefing


def test_with_no_key_it_names_the_owner(case):
    assert "ANTHROPIC_API_KEY" not in os.environ
    triage = agent.consult(case, TriagePolicy()).triage
    assert triage.model_dump().keys() == {"reason"}
    assert "Not triaged" in triage.reason and "fee-billing@example.com" in triage.reason


@pytest.mark.parametrize(
    ("reply", "why", "is_final"),
    [
        (says("I cannot.", "refusal"), "refused", True),
        (says('{"category": "mod', "max_tokens"), "cut off", True),
        (says("Sure!"), "not JSON", True),
        (says([]), "invalid", True),
        (says(answer(verdict="certified")), "invalid", True),
        (says(answer(summary="x" * 401)), "at most 400", True),
        (says(answer(escalate_to=None)), "exactly one", True),
        (says(answer(proposed_patch="x", escalate_to="y")), "exactly one", True),
        (calls("get_entities"), "out of turns", True),
        (fails(429), "HTTP 429", False),
        (fails(529), "HTTP 529", False),
        (HANGS, "took over 1 s", False),
    ],
)
def test_without_a_good_answer_there_is_only_a_reason(api, case, reply, why, is_final):
    server = api(reply)
    outcome = agent.consult(
        case, TriagePolicy(max_turns=3, timeout_seconds=1 if reply is HANGS else 60)
    )
    assert (outcome.triage.decided_by, outcome.is_final) == (None, is_final)
    assert why in outcome.triage.reason
    assert len(server.requests) <= 3


def test_an_invalid_answer_is_asked_for_again(api, case):
    server = api(says(answer(summary="x" * 401)), says(answer()))
    assert agent.consult(case, TriagePolicy()).triage.decided_by == "agent"
    assert "summary: String should have at most 400" in server.requests[1]["messages"][2]["content"]


def test_a_key_alone_sends_nothing(api, case):
    server = api(says(answer()))
    draft = TriageSteps(Settings(), ledger=None).decide(case, TriagePolicy())
    assert ("`triage.agent: true`" in draft.triage.reason, server.requests) == (True, [])


def test_the_agent_stops_at_its_daily_limit_and_says_so(api, demo, case):
    server = api(says(answer()))
    policy = TriagePolicy(agent=True).for_models(30)
    with Ledger.of(demo.settings) as ledger:
        drafts = [TriageSteps(demo.settings, ledger).decide(case, policy) for _ in range(7)]
    assert len(server.requests) == 6
    assert "max_failures_per_day`, which is 6" in drafts[-1].triage.reason


def test_only_an_excerpt_of_the_rows_holds_their_values(case):
    [rows] = [d.excerpt for d in case.documents() if d.source == "query_rows"]
    day = re.search(r"\d{4}-\d\d-\d\d", rows)[0]
    triage = admit(answer(summary=f"See {day}.", evidence=quoting("query_rows", rows)), case)
    assert (triage.summary, triage.evidence[0].excerpt) == ("See ***.", rows)
    assert day not in triage.without_rows().model_dump_json()


def test_the_mcp_server_gets_what_it_needs_to_reach_datahub_and_no_other_secret(monkeypatch):
    needed = {"https_proxy": "p", "REQUESTS_CA_BUNDLE": "c", "DATAHUB_AUTH_TYPE": "oidc"}
    for name, value in (needed | {"ANTHROPIC_API_KEY": KEY}).items():
        monkeypatch.setenv(name, value)
    environment = server_environment("http://127.0.0.1")
    assert needed.items() <= environment.items() and KEY not in environment.values()


@pytest.mark.parametrize("cap", [{"max_usd": 0.001}, {"max_tokens": 2000}])
def test_a_request_that_would_pass_a_cap_is_not_sent(api, case, cap):
    server = api(says(answer()))
    assert "would pass" in agent.consult(case, TriagePolicy(**cap)).triage.reason
    assert server.requests == []


def test_tokens_add_up_over_turns_and_an_unknown_price_is_not_zero(api, case):
    api(calls("x"), says(answer(), cache_creation_input_tokens=400, cache_read_input_tokens=None))
    usage = agent.consult(case, TriagePolicy(model="claude-sonnet-5-6")).triage.agent
    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd) == (2400, 200, None)
    assert (usage.model, usage.prompt_version) == ("claude-sonnet-5-6", "v2")


@needs_public_data
def test_it_reads_datahub_through_a_few_read_only_tools(api, case, monkeypatch):
    @asynccontextmanager
    async def noting_what_is_served(url):
        async with open_tools(url) as tools:
            served.update(tool.name for tool in (await tools.session.list_tools()).tools)
            yield tools

    served = set()
    monkeypatch.setattr(agent, "open_tools", noting_what_is_served)
    urn = datahub.dataset_urn("prod.raw.discounts")
    seen = [{"source": "log", "ref": "DataHub", "excerpt": "ends_on"}]
    server = api(
        calls("add_tags", tag_urns=["urn:li:tag:certified"], entity_urns=[urn]),
        calls("search", query="*"),
        calls("list_schema_fields", urn=urn),
        says(answer(evidence=seen)),
    )
    with datahub.DataHub(datahub.table("prod.raw.discounts", ["ends_on"])) as hub:
        triage = agent.consult(case, TriagePolicy(), hub.url).triage
        assert hub.written == []
    assert sorted(tool["name"] for tool in server.requests[0]["tools"]) == sorted(ALLOWED)
    results = [message["content"][0] for message in server.requests[-1]["messages"][2::2]]
    assert [result["is_error"] for result in results] == [True, True, False]
    assert triage.evidence[0].ref == "DataHub list_schema_fields"
    assert served >= set(ALLOWED)
    assert not [name for name in served if name.startswith(("add_", "remove_", "set_", "update_"))]


def test_what_a_rule_explains_is_never_put_to_the_agent(api):
    server = api()
    labelled = Labelled.model_validate_json((BUILT_IN / "owner_removed.json").read_text())
    draft = TriageSteps(Settings(), ledger=None).decide(labelled.case, TriagePolicy())
    assert (draft.triage.decided_by, server.requests) == ("rule", [])


def quoting(source, excerpt):
    return [{"source": source, "ref": "x", "excerpt": excerpt}]


def test_an_excerpt_that_was_not_given_is_dropped(case):
    made_up = quoting("test_result", "Got 600 results")
    real = quoting("diff", "<= discounts.valid_to")
    triage = admit(answer(evidence=made_up + real), case)
    assert ([item.source for item in triage.evidence], triage.confidence) == (["diff"], "medium")
    with pytest.raises(InvalidAnswer, match="none of its excerpts"):
        admit(answer(evidence=made_up + quoting("log", " ")), case)


def test_calling_a_diff_a_test_result_earns_no_confidence(case):
    assert (
        admit(answer(evidence=quoting("test_result", "<= discounts")), case).confidence == "medium"
    )


def test_wholly_masked_rows_earn_no_confidence(case):
    [rows] = [d.excerpt for d in case.documents() if d.source == "query_rows"]
    assert admit(answer(evidence=quoting("query_rows", rows)), case).confidence == "high"
    data = case.model_dump()
    for test in (
        t for gate in data["result"]["gates"] for t in gate.get("tests", ()) if t["sample"]
    ):
        test["sample"]["rows"] = [["***"] * 4]
    masked = quoting("query_rows", "occurrences\n*** | *** | *** | ***")
    assert admit(answer(evidence=masked), type(case)(**data)).confidence == "medium"


def test_low_confidence_escalates(case):
    triage = admit(answer(confidence="LOW", proposed_patch="a patch"), case)
    assert (triage.proposed_patch, triage.escalate_to) == (None, "fee-billing@example.com")


def test_an_escalation_names_a_real_owner(case):
    assert (
        admit(answer(escalate_to="pricing@example.com"), case).escalate_to == "pricing@example.com"
    )
    assert (
        admit(answer(escalate_to="ceo@example.com"), case).escalate_to == "fee-billing@example.com"
    )


def test_another_agents_answer_goes_through_the_same_guard(demo, case, tmp_path):
    assert FAILURE in invoke("guard", ACCRUALS, "--project-dir", demo.path).stdout
    hostile = patch(ACCRUALS_SQL, case.files[ACCRUALS_SQL], "from priced", "from priced {{ x }}")
    (tmp_path / "answer.json").write_text(json.dumps(answer(proposed_patch=hostile)))
    done = invoke("guard", ACCRUALS, tmp_path / "answer.json", "--project-dir", demo.path)
    assert (done.exit_code, json.loads(done.stdout)["proposed_patch"]) == (1, None)
