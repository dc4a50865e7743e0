"""Publishing through DataHub's SDK, to a server that checks each aspect against its schema."""

from copy import deepcopy

import pytest

from certification_pipeline.ledger import ParsedHead
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.publish.assertions import Assertion
from certification_pipeline.report import Finding, GateResult
from certification_pipeline_tests.audit.closing import close, find, score
from certification_pipeline_tests.fakes.datahub import OUTAGES, DataHub, dataset_urn, table, tags
from certification_pipeline_tests.ledger.story import POLICY, descendants, parsed, uid
from certification_pipeline_tests.publish.scene import (
    FEES,
    FEES_IN_DBT,
    GREEN,
    REPORT,
    TABLES,
    deliver,
    gates,
)

WRITES = "ingestProposalBatch"


@pytest.fixture
def certified(story, hub):
    result = story.run(gates=gates(), link="http://dagster.example/runs/1")
    assert deliver(story, hub).complete
    return result


def latest(hub, check):
    return hub.results(FEES)[check][-1]["result"]


def test_a_clean_model_gets_passing_assertions_on_one_sibling_and_the_tag(hub, certified):
    assert hub.health(FEES) == GREEN
    assert hub.health(FEES_IN_DBT) == hub.health(REPORT) == {}
    assert hub.tags(FEES) == ["gold", "Certified"]
    for check in GREEN:
        assert latest(hub, check)["nativeResults"]["commit"] == certified.commit
        assert latest(hub, check)["externalUrl"] == "http://dagster.example/runs/1"
    assert hub.written[-1]["aspectName"] == "globalTags"


@pytest.mark.parametrize(
    ("happening", "reason"),
    [
        (lambda story: story.head(fct_fees="b"), "Its code changed"),
        (lambda story: story.wait(days=30), "expired"),
        (lambda story: story.ledger.hold(uid("fct_fees"), "ann", "Audit."), "ann"),
        (lambda story: story.broken_head(), "does not parse"),
        (lambda story: story.run(verdict="failed"), "owner: None."),
    ],
)
def test_a_withdrawal_removes_the_tag_first_and_says_why(story, hub, certified, happening, reason):
    happening(story)
    hub.written.clear()
    assert deliver(story, hub).complete
    assert hub.written[0]["aspectName"] == "globalTags"
    assert hub.tags(FEES) == ["gold"]
    assert latest(hub, "certified")["type"] == "FAILURE"
    assert reason in latest(hub, "certified")["nativeResults"]["reason"]


def test_a_check_that_did_not_run_shows_no_pass(story, hub, certified):
    statuses = gates(static="inconclusive", catalog="skipped", sandbox="not_run")
    story.run(verdict="inconclusive", gates=statuses)
    deliver(story, hub)
    assert hub.health(FEES) == {
        "static_gates": "ERROR",
        "sandbox": "ERROR",
        "traceability": "SUCCESS",
        "certified": "SUCCESS",
    }
    assert latest(hub, "static_gates")["error"]["properties"] == {"message": "Why static."}


def test_a_warning_is_a_pass_with_its_detail(story, hub):
    warning = Finding(rule="deprecated_source", severity="warning", message="It is old.")
    story.run(gates=[GateResult.judge("catalog", [warning])])
    deliver(story, hub)
    assert latest(hub, "catalog")["type"] == "SUCCESS"
    assert latest(hub, "catalog")["nativeResults"]["warning 1"] == "deprecated_source: It is old."


def test_a_rehearsal_and_a_repeat_write_nothing(story, hub, certified):
    story.run(verdict="failed", mode="rehearsal")
    hub.written.clear()
    position = story.state().position
    assert deliver(story, hub).complete
    assert (hub.written, story.state().position) == ([], position)


def test_a_repeat_writes_nothing_after_a_verdict_that_came_too_late(story, hub):
    slow = story.start()
    story.head(fct_fees="b")
    story.finish(slow)
    deliver(story, hub)
    hub.written.clear()
    deliver(story, hub)
    assert hub.written == []
    assert hub.health(FEES)["certified"] == "FAILURE"


def test_a_slow_old_run_stays_behind_a_newer_one(story, hub):
    slow = story.start()
    story.run(verdict="failed")
    deliver(story, hub)
    story.finish(slow)
    deliver(story, hub)
    assert [e["result"]["type"] for e in hub.results(FEES)["static_gates"]] == [
        "SUCCESS",
        "FAILURE",
    ]
    assert (hub.health(FEES)["certified"], hub.tags(FEES)) == ("FAILURE", ["gold"])


@pytest.mark.parametrize("outage", [*OUTAGES, "forgetful", "unacknowledged"])
def test_an_outage_loses_nothing_and_a_retry_doubles_nothing(story, hub, outage):
    story.run(verdict="failed")
    story.run(gates=gates())
    hub.fail(outage)
    impatient = DataHubPolicy(timeout_seconds=0.3) if outage in ("hang", "trickle") else None
    assert not deliver(story, hub, policy=impatient).complete
    assert story.code() == "certified"
    hub.recover()
    assert deliver(story, hub).complete
    assert (hub.health(FEES), hub.tags(FEES)) == (GREEN, ["gold", "Certified"])
    assert len(hub.results(FEES)["static_gates"]) == len(hub.results(FEES)["certified"]) == 2


def test_results_that_were_accepted_and_dropped_are_sent_again(story, hub, certified):
    story.run(verdict="failed", gates=gates(sandbox="failed"))
    hub.fail("forgetful", after=1, only=WRITES)
    assert not deliver(story, hub).complete
    hub.recover()
    deliver(story, hub)
    assert hub.health(FEES) == GREEN | {"sandbox": "FAILURE", "certified": "FAILURE"}


def test_a_datahub_that_is_restored_from_a_backup_catches_up(story, hub, certified):
    backup = deepcopy(hub.metadata)
    story.run(verdict="failed", gates=gates(sandbox="failed"))
    deliver(story, hub)
    before, hub.metadata = hub.results(FEES), backup
    assert deliver(story, hub).complete
    assert (hub.results(FEES), hub.tags(FEES)) == (before, ["gold"])


def test_an_empty_datahub_is_rebuilt_from_the_ledger(story, hub, certified):
    before, hub.metadata = hub.results(FEES), DataHub(TABLES).metadata
    deliver(story, hub)
    assert (hub.results(FEES), hub.tags(FEES)) == (before, ["gold", "Certified"])


def test_an_erased_tag_is_restored_and_one_added_by_hand_is_removed(story, hub, certified):
    hub.add(table("prod.marts.fct_fees", globalTags=tags("ingested")))
    hub.add(table("prod.marts.rpt_fees", globalTags=tags("Certified", "mine")))
    deliver(story, hub)
    assert (hub.tags(FEES), hub.tags(REPORT)) == (["ingested", "Certified"], ["mine"])


def test_the_tag_is_removed_from_both_siblings(story, hub, certified):
    hub.add(table("prod.marts.fct_fees", platform="dbt", globalTags=tags("Certified")))
    story.head(fct_fees="b")
    deliver(story, hub)
    assert (hub.tags(FEES), hub.tags(FEES_IN_DBT)) == (["gold"], [])


def test_a_tag_that_the_policy_has_renamed_does_not_stay_behind(story, hub, certified):
    renamed = POLICY.model_copy(update={"datahub": DataHubPolicy(tag="Fit for use")})
    story.run("rpt_fees", policy=renamed)
    deliver(story, hub)
    assert hub.tags(FEES) == ["gold", "Fit for use"]
    story.head(fct_fees="b")
    deliver(story, hub)
    assert hub.tags(FEES) == ["gold"]


def test_a_removed_model_loses_its_tag_and_its_assertions(story, hub, certified):
    story.head(rpt_fees="a")
    deliver(story, hub)
    assert (hub.tags(FEES), hub.health(FEES)) == (["gold"], {})


def test_a_model_that_moves_leaves_no_label_on_its_old_table(story, hub, certified):
    hub.add(table("prod.marts.fees"))
    moved = parsed(fct_fees="b").in_scope[uid("fct_fees")]
    models = {uid("fct_fees"): moved.model_copy(update={"relation": "prod.marts.fees"})}
    head = ParsedHead({uid("fct_fees"): "b"}, models, descendants)
    story.ledger.record_head(story.new_commit(), story.tick(), head)
    story.run(gates=gates())
    deliver(story, hub)
    assert (hub.tags(FEES), hub.health(FEES)) == (["gold"], {})
    assert hub.tags(dataset_urn("prod.marts.fees")) == ["Certified"]


def test_a_table_that_datahub_lacks_is_reported_and_not_created(story, hub):
    story.head(fct_new="a")
    story.run("fct_new")
    delivery = deliver(story, hub)
    assert [(name, why.code) for name, why in delivery.undelivered] == [
        ("fct_new", "publish_unknown_dataset")
    ]
    assert hub.written == []


def test_a_hold_during_publishing_is_not_overwritten(story, hub):
    story.run()

    def hold_once():
        hub.before_write = lambda: None
        story.ledger.hold(uid("fct_fees"), "ann", "Stop.")

    hub.before_write = hold_once
    assert deliver(story, hub).complete
    assert (hub.tags(FEES), hub.health(FEES)["certified"]) == (["gold"], "FAILURE")


def test_the_label_says_when_it_ends_and_claims_only_what_was_checked(story, hub, certified):
    def description():
        urn = Assertion(FEES, "certified").urn
        return hub.metadata.aspect(urn, "assertionInfo")["description"]

    shown, _, unchecked = description().partition("did not check")
    assert shown.startswith("Certified until 2026-04-01 09:00 UTC")
    assert "standards" in shown and "fresh" not in shown and "fresh" in unchecked
    story.wait(days=10)
    story.run(gates=gates())
    deliver(story, hub)
    assert description().startswith("Certified until 2026-04-11")
    story.wait(days=31)
    deliver(story, hub)
    assert description().startswith("The model is not certified. Its certificate expired")


def test_the_label_follows_closes_and_scores_with_no_new_run(story, hub, certified):
    def shown():
        assert deliver(story, hub).complete
        about = hub.metadata.aspect(Assertion(FEES, "certified").urn, "assertionInfo")
        details = hub.results(FEES)["certified"][-1]["result"]["nativeResults"]
        return about["description"], details

    description, details = shown()
    assert description.endswith("There is no mutation score for this code.")
    assert (details["claim: standards"], details.get("closed_through")) == ("held", None)
    close(story, month=1)
    february = close(story, month=2)
    score(story)
    description, details = shown()
    assert "It is closed through 2026-02-28. Mutation score: 0.95" in description
    assert (details["closed_through"], details["mutation_score"][:4]) == ("2026-02-28", "0.95")
    find(story, february)
    assert "closed through 2026-01-31" in shown()[0] and hub.tags(FEES) == ["gold"]
    story.head(fct_fees="b", rpt_fees="a")
    assert "There is no mutation score" in shown()[0]
