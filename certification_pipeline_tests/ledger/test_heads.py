"""What a new head does to a label, a hold and the need for a run."""

from dataclasses import replace

import pytest

from certification_pipeline.ledger import LedgerView
from certification_pipeline.ledger.answers import status_of
from certification_pipeline.ledger.history import history_of
from certification_pipeline.report import GateResult
from certification_pipeline.report.sandbox import SandboxEvidence
from certification_pipeline_tests.ledger.story import Story, parsed, uid

FEES = uid("fct_fees")


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db")
    with story.ledger:
        story.head(stg_rates="v2:a:p", fct_fees="v2:a:p")
        yield story


def label(story, selector="fct_fees", at=None):
    (found,) = status_of(story.ledger, [selector], at).models
    return found


def move(story, subject, relation):
    """A head at which this is the only model."""
    name = subject.split(".", 2)[-1]
    model = parsed(fct_fees="v2:b:p").in_scope[FEES]
    model = model.model_copy(update={"name": name, "relation": relation})
    head = replace(parsed(), fingerprints={subject: model.fingerprint}, in_scope={subject: model})
    story.ledger.record_head(story.new_commit(), story.tick(), head)
    return name


def sandbox(status="passed", reason_code=None, **evidence):
    seen = SandboxEvidence(warehouse="duckdb", **evidence)
    return [GateResult(gate="sandbox", status=status, reason_code=reason_code, sandbox=seen)]


@pytest.mark.parametrize(
    ("fingerprint", "words"),
    [("v2:b:q", "Its code changed"), ("v2:a:q", "Its policy changed"), ("v3:b:q", "An upgrade")],
)
def test_a_lapse_says_what_changed(story, fingerprint, words):
    story.run()
    story.head(stg_rates="v2:a:p", fct_fees=fingerprint)
    assert (label(story).reason_code, label(story).reason[: len(words)]) == ("code_changed", words)
    assert set(label(story).claims.values()) == {"unchecked"}


NEW_NAMES = {
    "a rename": (uid("fct_charges"), "prod.marts.fct_fees"),
    "a first version": (uid("fct_fees.v1"), "prod.marts.fct_fees_v1"),
    "a new project name": ("model.accounts.fct_fees", "prod.marts.fct_fees"),
    "a rename that a developer's profile reads": (uid("fct_charges"), "dev.ann.fct_fees"),
}


@pytest.mark.parametrize(("subject", "relation"), NEW_NAMES.values(), ids=NEW_NAMES)
def test_a_new_name_keeps_the_hold_and_the_past(story, subject, relation):
    certified = story.run()
    then = story.tick()
    story.ledger.hold(FEES, "ann", "Month end.")
    story.ledger.confirm_head(certified.commit, story.tick())
    name = move(story, subject, relation)

    for selector in (name, "fct_fees"):
        assert (label(story, selector).subject, label(story, selector).reason_code) == (
            subject,
            "held",
        )
        assert label(story, selector, then).certified
    assert story.ledger.state(subject).label.last_certified.commit == certified.commit
    history = history_of(story.ledger, subject, None)
    assert [run.run_id for run in history.runs] == [certified.run_id]
    assert [event.kind for event in history.events] == ["renamed", "held"]
    story.ledger.release(subject, "ann", "Done.")
    assert label(story, name).reason.startswith(f"It was renamed from {FEES}")


def test_a_failure_outlives_a_rename_and_a_rename_back_until_a_run_passes(story):
    first = story.run(verdict="failed")
    move(story, uid("fct_charges"), "prod.marts.fct_fees")
    assert story.code("fct_charges") == "failed"
    second = story.run("fct_charges", "failed")
    move(story, FEES, "prod.marts.fct_fees")
    assert story.code() == "failed"
    third = story.run()
    assert story.code() == "certified"
    assert [run.result for run in story.ledger.runs(FEES)] == [third, second, first]


def test_digests_are_of_one_tables_certifications_in_the_order_in_which_they_started(story):
    def finish(run, code, relation="prod.marts.fct_fees"):
        seen = SandboxEvidence(warehouse="duckdb", digests={"at": story.time, "code": code})
        gates = [GateResult(gate="sandbox", status="passed", sandbox=seen)]
        verdict = "certified" if run["mode"] == "certification" else "passed"
        story.finish(run | {"relation": relation}, verdict, gates)

    slow = story.start()
    finish(story.start(), "second")
    finish(story.start(mode="rehearsal"), "of a rehearsal")
    finish(story.start(), "of another table", "dev.marts.fct_fees")
    move(story, uid("fct_charges"), "prod.marts.fct_fees")
    finish(slow, "first")
    finish(story.start("fct_charges"), "third")
    move(story, FEES, "prod.marts.fct_fees")
    story.start()
    story.run()
    finish(story.start(), "fourth")
    found = story.ledger.digests(FEES, "prod.marts.fct_fees")
    assert [each.code for each in found] == ["first", "second", "third", "fourth"]


def test_another_table_under_another_name_is_another_model(story):
    story.ledger.hold(FEES, "ann", "Month end.")
    move(story, uid("fct_charges"), "prod.marts.fct_charges")
    assert (story.code(), story.code("fct_charges")) == ("not_in_scope", "never_certified")


def test_another_profile_moves_no_table_and_a_certification_does(story):
    head = parsed(stg_rates="v2:a:p", fct_fees="v2:a:p")
    in_dev = head.in_scope[FEES].model_copy(update={"relation": "dev.ann.fct_fees"})
    story.ledger.record_head("d" * 40, story.tick(), replace(head, in_scope={FEES: in_dev}))
    assert story.state().model.relation == "prod.marts.fct_fees"
    story.finish(story.start() | {"relation": "new.marts.fct_fees", "database": "new"})
    assert story.state().model.relation == "new.marts.fct_fees"
    assert story.state().label.last_certified.database == "new"


def test_a_commit_that_has_parsed_is_not_broken_or_emptied_by_one_callers_environment(story):
    commit = story.run().commit
    story.ledger.record_unparsed_head(commit, story.tick(), "A warning is an error here.")
    story.head(commit=commit, stg_rates="v2:a:p")
    assert story.code() == "certified"


def test_a_model_awaits_a_changed_ancestor_until_it_is_tested_on_the_rebuilt_one(story):
    story.run()
    story.head(stg_rates="v2:b:p", fct_fees="v2:a:p")
    story.run(gates=sandbox(not_rebuilt=[uid("stg_rates")]))
    story.run(verdict="inconclusive")
    assert label(story).certified
    assert label(story).awaits == (uid("stg_rates"),)
    story.run(gates=sandbox())
    assert label(story).awaits == ()


@pytest.mark.parametrize(
    "gates",
    [
        sandbox("inconclusive", "no_rows"),
        sandbox("inconclusive", "broken_view"),
        sandbox("inconclusive", "waiting_for_production", table_missing=True),
    ],
)
def test_a_label_goes_with_its_table_or_its_rows(story, gates):
    story.run()
    story.run(verdict="inconclusive", gates=gates)
    story.run(verdict="inconclusive")
    assert story.code() == "inconclusive"
    story.run()
    assert story.code() == "certified"


def test_status_says_that_production_is_behind_and_keeps_the_label(story):
    story.run()
    waiting = sandbox("inconclusive", "waiting_for_production", waiting_for=[FEES])
    story.run(verdict="inconclusive", gates=waiting)
    assert (label(story).certified, label(story).production_behind) == (True, (FEES,))


def test_the_time_between_a_commit_and_our_seeing_it_is_not_known(story):
    story.run()
    before = story.tick()
    story.wait(hours=1)
    committed = story.tick()
    story.wait(days=2)
    story.head(committed_at=committed, stg_rates="v2:a:p", fct_fees="v2:b:p")
    codes = [label(story, at=at).reason_code for at in (before, committed, story.tick())]
    assert codes == ["certified", "unknown", "code_changed"]


def test_a_view_answers_for_a_new_head_and_records_nothing(story):
    story.run()
    with LedgerView(story.url, clock=story.tick) as view:
        view.record_head(story.new_commit(), story.tick(), parsed(fct_fees="v2:b:p"))
        assert status_of(view).models[0].reason_code == "code_changed"
    assert story.code() == "certified"
