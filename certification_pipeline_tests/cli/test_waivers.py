"""Waivers, rule levels and `certify explain`."""

from datetime import UTC, date, datetime, timedelta

import pytest

from certification_pipeline.gates.waivers import apply_policy
from certification_pipeline.policy import Policy
from certification_pipeline.report import GATES, Finding
from certification_pipeline.rules import rules_of
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.shop import CLIENTS, ORDERS, POLICY
from certification_pipeline_tests.support import write

DAY = date(2030, 1, 31)


def severity(today=DAY, found="error", rules=None, **waiver):
    terms = {"model": "m", "rule": "contract", "reason": "r", "approver": "a", "expires": DAY}
    policy = Policy(applies_to=("**",), rules=rules or {}, waivers=[terms | waiver])
    finding = Finding(rule="contract", severity=found, name="client_id", message="m")
    return [finding.severity for finding in apply_policy([finding], policy, today)]


def test_a_waiver_holds_through_its_last_day():
    assert severity() == ["warning"]
    assert severity(DAY + timedelta(1)) == ["error"]


def test_a_waiver_covers_only_its_rule_and_its_column():
    assert severity(column="CLIENT_ID") == ["warning"]
    assert severity(column="id") == severity(rule="owner") == ["error"]


def test_a_level_never_promotes_an_unknown():
    assert severity(found="warning", rules={"contract": "error"}, rule="owner") == ["error"]
    assert severity(found="unknown", rules={"contract": "error"}) == ["unknown"]
    assert severity(rules={"contract": "off"}) == []


def test_a_waived_finding_stays_in_the_report_and_the_label_ends_with_the_waiver(shop):
    last = datetime.now(UTC).date() + timedelta(3)
    waiver = (
        f"{{model: fct_orders, rule: contract, reason: Soon, approver: audit, expires: {last}}}"
    )
    shop.write(POLICY, "contract: off, ", "")
    shop.commit(POLICY, "", f"  waivers: [{waiver}]\n")
    clients, orders = shop.answer("run", exit_code=1)["results"]
    assert (clients["verdict"], orders["verdict"]) == ("failed", "certified")
    static = orders["gates"][0]
    assert {(f["severity"], f["waiver"]["approver"]) for f in static["findings"]} == {
        ("warning", "audit")
    }
    assert sorted(static["rules_off"]) == ["column_docs", "foreign_key_tests", "measure_additivity"]
    assert shop.labels("--at", last) == {ORDERS: "certified", CLIENTS: "failed"}
    assert shop.labels("--at", last + timedelta(1))[ORDERS] == "waiver_expired"


@pytest.mark.parametrize("gate", GATES)
def test_explain_knows_every_rule_and_which_can_be_waived(gate):
    listed = invoke("explain").stdout
    for rule in rules_of(gate):
        said = " ".join(invoke("explain", rule.id).stdout.split())
        assert f"  {rule.id}\n" in listed
        assert rule.why and rule.remedy and rule.why in said and rule.remedy in said
        assert ("waivers:" in said) == rule.waivable == (gate in ("static", "catalog"))


def test_explain_suggests_the_nearest_rule():
    done = invoke("explain", "grain_test")
    assert done.exit_code == 2
    assert "Did you mean `grain_tests`?" in done.stderr


def test_explain_knows_a_teams_own_rule(tmp_path):
    rule = "{id: money_is_exact, description: Money is exact., require: {tags: [exact]}}"
    write(tmp_path, {POLICY: f"certification: {{applies_to: ['**'], team_rules: [{rule}]}}"})
    assert (
        "Money is exact." in invoke("explain", "money_is_exact", "--project-dir", tmp_path).stdout
    )
    write(tmp_path, {POLICY: "certification: ["})
    done = invoke("explain", "--project-dir", tmp_path)
    assert "  owner\n" in done.stdout and "Team rules are left out" in done.stderr
