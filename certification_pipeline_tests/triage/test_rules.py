"""The rules, on failures that the real pipeline produced, and the commands that use them."""

import json
import shutil

import pytest

from certification_pipeline.report import Finding, GateResult, Result
from certification_pipeline.report.triage import CATEGORIES
from certification_pipeline.triage import evaluation, rules
from certification_pipeline.triage.case import Case
from certification_pipeline.triage.misspellings import bad_name
from certification_pipeline.triage.patches import diff_of
from certification_pipeline.triage.schema import validated
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.fakes import datahub
from certification_pipeline_tests.fakes.anthropic import Anthropic, says
from certification_pipeline_tests.sample import ACCRUALS
from certification_pipeline_tests.support import git
from certification_pipeline_tests.triage.answers import answer, patch

FAILURES = evaluation.load(evaluation.BUILT_IN)


def decided(name):
    return rules.decide(FAILURES[name].case)


def test_rules_decide_half_of_sixty_failures_and_are_nearly_always_right():
    scores = evaluation.score(FAILURES, None)
    assert scores.failures >= 60
    assert {failure.label for failure in FAILURES.values()} == set(CATEGORIES)
    assert sum(scores.rule.asked.values()) >= scores.failures / 2
    assert scores.rule.agreement >= 0.95


def test_every_rules_answer_meets_the_schema():
    answers = list(filter(None, map(decided, FAILURES)))
    assert answers
    for triage in answers:
        assert validated(triage.model_dump(mode="json", exclude={"decided_by"}))


@pytest.mark.parametrize("name", ["inclusive_end_date", "invented_column", "real_status_left_out"])
def test_what_no_rule_explains_is_left_for_the_agent(name):
    assert decided(name) is None


def test_it_says_when_only_the_newest_partition_fails():
    assert "Only the newest" in decided("newest_day_is_corrupt").summary
    assert "Only the newest" not in decided("overlapping_discounts").summary


def test_a_column_that_vanished_goes_to_the_upstreams_owner_and_gets_no_patch():
    triage = decided("parent_renames_by_one_letter")
    assert (triage.category, triage.escalate_to) == (
        "upstream_schema_change",
        "data-platform@example.com",
    )


@pytest.mark.parametrize(
    "message",
    [
        'Binder Error: Referenced column "fe_usd" not found! Candidate bindings: "fee_usd", "day"',
        'Binder Error: Table "f" does not have a column named "fe_usd"'
        ' Candidate bindings: : "fee_usd"',
        "Unrecognized name: fe_usd; Did you mean fee_usd?",
    ],
)
@pytest.mark.parametrize("rule", ["build", "incremental_sql"])
def test_without_a_catalog_the_warehouse_names_the_near_miss(message, rule):
    bad = bad_name(Finding(rule=rule, severity="error", message=message))
    assert (bad.name, bad.near_misses) == ("fe_usd", ("fee_usd",))


def test_a_quoted_name_is_repaired_whole():
    message = 'Referenced column "No. of clint" not found! Candidate bindings: "No. of client"'
    bad = bad_name(Finding(rule="build", severity="error", message=message))
    assert (bad.name, bad.near_misses) == ("No. of clint", ("No. of client",))
    found = Finding(rule="phantom_column", severity="error", message="", name="No. of clint")
    assert bad_name(found).name == "No. of clint"


@pytest.mark.parametrize(
    ("found", "changed", "category"),
    [
        (["unit_test"], "m.sql", "model_logic_bug"),
        (["unit_test"], "m.yml", "test_definition_wrong"),
        (["unit_test"], "tests/fixtures/rates.sql", "test_definition_wrong"),
        (["unit_test"], None, "test_definition_wrong"),
        (["untraced_upstream"], "stg.sql", "standards_violation"),
        (["production_empty"], "m.sql", "upstream_data_issue"),
        (["production_test", "production_differs"], None, "upstream_data_issue"),
        (["production_differs", "unchecked_hook"], None, "model_logic_bug"),
        (["closed_period_changed"], None, "upstream_data_issue"),
        (["restatement"], "m.sql", "standards_violation"),
        (["restatement"], None, "standards_violation"),  # an ancestor's code changed
        (["restatement", "unit_test"], "m.sql", "model_logic_bug"),
        (["restatement", "data_test"], "m.sql", None),
        (["invalid_config"], "m.sql", "model_logic_bug"),
        (["invalid_config"], None, "upstream_schema_change"),
        (["grain", "production_grain"], None, "upstream_data_issue"),
        (["non_finite_measure"], None, "upstream_data_issue"),
        (["non_finite_measure"], "m.sql", None),
    ],
)
def test_the_rules_for_unit_tests_tickets_and_production(found, changed, category):
    triage = rules.decide(failure(found, changed))
    assert (triage and triage.category) == category


def test_the_remedy_survives_a_long_message_and_a_closed_period_comes_first():
    triage = rules.decide(failure(["production_differs", "closed_period_changed"]))
    assert triage.summary.endswith("… Mend closed_period_changed.")


def failure(found, changed=None):
    findings = [
        Finding(
            rule=rule,
            severity="warning" if "hook" in rule else "error",
            message="It is so. " * 50,
            remedy=f"Mend {rule}.",
            path="m.yml",
        )
        for rule in found
    ]
    gate = GateResult.judge("traceability" if "untraced" in found[0] else "sandbox", findings)
    return Case(
        result=Result(
            subject="m", verdict="failed", mode="certification", gates=[gate], fingerprint="a"
        ),
        certified_fingerprint="b" if changed else "a",
        diff=diff_of(changed, "old\n", "new\n") if changed else "",
    )


def test_eval_fails_below_its_baseline(tmp_path):
    done = invoke("eval")
    assert (done.exit_code, "was not measured" in done.stdout) == (0, True), done.stderr
    cases = shutil.copytree(evaluation.BUILT_IN, tmp_path / "cases")
    file = cases / "owner_removed.json"
    file.write_text(file.read_text().replace('"standards_violation"', '"transient"'))
    done = invoke("eval", "--cases", cases)
    assert (done.exit_code, "owner_removed is labelled transient" in done.stdout) == (1, True)


def test_a_team_adds_its_own_failure_and_gates_a_prompt_on_it(fanned_out, tmp_path):
    own = ("eval", "--cases", tmp_path)
    added = invoke(
        *own, "--add", ACCRUALS, "--label", "model_logic_bug", "--project-dir", fanned_out.demo.path
    )
    assert added.exit_code == 0, added.stderr
    with Anthropic(says(answer()), says(answer(category="transient"))) as api:
        assert invoke(*own, "--save-baseline", env=api.env).exit_code == 0
        worse = invoke(*own, env=api.env)
    assert (worse.exit_code, "agent's agreement fell" in worse.stderr) == (1, True)


@pytest.fixture
def fix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    catalog = tmp_path / "catalog.json"
    catalog.write_text(
        json.dumps(datahub.table("shop.sales.orders", ["order_id", "total", "qty_a", "qty_b"]))
    )

    def fix(sql, env=None):
        (tmp_path / "q.sql").write_bytes(sql.encode())
        options = ("--dialect", "bigquery", "--catalog", catalog, "--format", "json")
        done = invoke("sql", "q.sql", "--fix", *options, env=env)
        assert (done.exit_code, (tmp_path / "q.sql").read_bytes()) == (1, sql.encode())
        return json.loads(done.stdout)["results"][0]["triage"]

    return fix


@pytest.mark.parametrize(
    ("sql", "mended"),
    [
        ("\ufeffselect totl\r\nfrom shop.sales.orders\r\nwhere totl > 0", "where total > 0"),
        ("select total from `shop.sales.ordrs`\n", "`shop.sales.orders`"),
    ],
)
def test_sql_fix_mends_a_name_by_rule(fix, tmp_path, sql, mended):
    (tmp_path / "fix.diff").write_bytes(fix(sql)["proposed_patch"].encode())
    git(tmp_path, "apply", "fix.diff")
    assert mended in (tmp_path / "q.sql").read_text()


@pytest.mark.parametrize(
    ("edits", "is_verified"),
    [
        (("qty_", "qty_a"), True),
        (("qty_", "1"), False),
        (("qty_", "qty_a", " where total > 0", ""), False),
        (("qty_", "qty_a", "> 0", "> 0; drop table shop.sales.orders"), False),
    ],
)
def test_with_two_near_misses_the_agent_may_change_the_name_and_nothing_else(
    fix, edits, is_verified
):
    sql = "select qty_ from shop.sales.orders where total > 0\n"
    quoted = [{"source": "log", "ref": "catalog", "excerpt": "no column `qty_`"}]
    with Anthropic(
        says(answer(proposed_patch=patch("q.sql", sql, *edits), evidence=quoted))
    ) as api:
        triage = fix(sql, api.env)
    assert (triage["decided_by"], bool(triage["proposed_patch"])) == ("agent", is_verified)
