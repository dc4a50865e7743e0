"""Waivers, rule levels and `certify explain`."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.gates.waivers import apply_policy
from certification_pipeline.policy import Policy, parse_policy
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
    shop.commit(POLICY, "", f"  waivers: [{waiver}]\n  overrides: [{{models: fct_order}}]\n")
    done = shop.certify("run", "--format", "json")
    assert "An override does nothing, since no model matches `fct_order`. Did you" in done.stderr
    clients, orders = json.loads(done.stdout)["results"]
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


def written(expires="2027-03-31", more=""):
    waiver = f"{{model: m, rule: owner, reason: r, approver: a, expires: {expires}}}"
    return parse_policy(f"certification:\n  applies_to: [m]\n  waivers: [{waiver}]\n  {more}")


@pytest.mark.parametrize(
    "typed",
    [
        *("2027/03/31", "2027.3.31", "20270331", "31/03/2027", "3/31/2027", "31 March 2027"),
        *("'Mar 31st, 2027'", "31-MAR-2027", "2027-03-31 17:00:00"),
    ],
)
def test_a_date_that_has_one_reading_is_accepted(typed):
    assert written(typed).waivers[0].expires == date(2027, 3, 31)


def test_a_word_may_be_in_any_case():
    more = "rules: {owner: Warning, naming: ERROR, contract: warn}\n  "
    policy = written(more=more + "sandbox: {unestimated: Refuse}\n  production: {since: 2026/1/31}")
    assert list(policy.rules.values()) == ["warning", "error", "warning"]
    assert (policy.sandbox.unestimated, policy.production.since) == ("refuse", date(2026, 1, 31))


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"expires": "03/04/2027"}, ":3: .* may be 2027-03-04 or 2027-04-03"),
        ({"expires": "2027-02-30"}, ":3: `2027-02-30` is no day of the calendar"),
        ({"expires": "soon"}, ":3: .*`soon` is no day"),
        ({"expires": "31/03/27"}, ":3: .*Write it as in 2027-03-31"),
        ({"more": "rules: {owner: loud}"}, ":4: .*must be `error`, `warning` or `off`"),
        ({"more": "valid_for_days: 30 days"}, ":4: .*a whole number with no unit"),
    ],
)
def test_any_other_value_is_refused_with_its_line_and_cause(typed, cause):
    with pytest.raises(InputError, match=cause):
        written(**typed)
