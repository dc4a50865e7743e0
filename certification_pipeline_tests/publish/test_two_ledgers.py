"""A second clone has a ledger of its own, which knows nothing of the team's holds and runs."""

from datetime import timedelta

import pytest

from certification_pipeline.publish.assertions import Assertion
from certification_pipeline_tests.fakes.datahub import table
from certification_pipeline_tests.ledger.story import START, Story, uid
from certification_pipeline_tests.publish.scene import FEES, REPORT, deliver, gates

AS_THE_TEAM_LEFT_IT = (["gold"], "FAILURE", ["Certified"])


@pytest.fixture
def team(story, hub):
    story.run(gates=gates())
    story.run("rpt_fees", gates=gates())
    story.ledger.hold(uid("fct_fees"), "controller@example.com", "Disputed.")
    assert deliver(story, hub).complete
    return story


@pytest.fixture
def clone(tmp_path):
    clone = Story(f"sqlite:///{tmp_path}/clone.db", START + timedelta(hours=1))
    clone.head(fct_fees="a", rpt_fees="a", fct_new="a")
    clone.run(gates=gates())
    with clone.ledger:
        yield clone


def shown(hub):
    return hub.tags(FEES), hub.health(FEES)["certified"], hub.tags(REPORT)


def refusals(delivery):
    return {name for name, why in delivery.undelivered if why.code == "publish_other_ledger"}


def test_a_second_ledger_writes_nothing_not_even_for_a_new_model(team, clone, hub):
    hub.add(table("prod.marts.fct_new"))
    clone.run("fct_new")
    hub.written.clear()
    assert refusals(deliver(clone, hub)) == {"fct_fees", "rpt_fees", "fct_new"}
    assert refusals(deliver(clone, hub, subjects=[uid("fct_new")])) == {"fct_new"}
    assert (hub.written, shown(hub)) == ([], AS_THE_TEAM_LEFT_IT)


def test_labels_with_no_id_pass_only_to_the_ledger_that_published_them(team, clone, hub):
    labels = [Assertion(dataset, "certified").urn for dataset in (FEES, REPORT)]
    properties = [hub.metadata.aspect(urn, "assertionInfo")["customProperties"] for urn in labels]
    for each in properties:  # as the first release wrote them
        del each["ledger"]
    assert refusals(deliver(clone, hub))
    assert deliver(team, hub).complete
    assert shown(hub) == AS_THE_TEAM_LEFT_IT
    for urn in labels:
        assert (
            hub.metadata.aspect(urn, "assertionInfo")["customProperties"]["ledger"]
            == team.ledger.id
        )


def test_a_take_over_replaces_the_labels_even_with_older_results(team, clone, hub):
    assert deliver(clone, hub, take_over=True).complete
    assert shown(hub) == (["gold", "Certified"], "SUCCESS", [])
    team.wait(hours=2)
    assert refusals(deliver(team, hub)) == {"fct_fees"}
    assert deliver(team, hub, take_over=True).complete
    assert shown(hub) == AS_THE_TEAM_LEFT_IT


def test_a_table_that_one_project_gives_up_is_free_for_another(team, clone, hub):
    team.head(stg_rates="a")
    deliver(team, hub)
    assert deliver(clone, hub).complete
    assert deliver(team, hub).complete
    assert hub.tags(FEES) == ["gold", "Certified"]
