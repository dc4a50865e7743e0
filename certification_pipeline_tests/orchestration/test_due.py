from datetime import timedelta

import pytest

from certification_pipeline.orchestration.due import need_of, next_attempt, to_triage
from certification_pipeline.report import Finding, GateResult
from certification_pipeline.report.sandbox import SandboxEvidence
from certification_pipeline_tests.ledger.story import START, Story, uid

WAITING = GateResult(
    gate="sandbox",
    status="inconclusive",
    reason="Not built.",
    reason_code="waiting_for_production",
    sandbox=SandboxEvidence(warehouse="duckdb", waiting_for=[uid("stg_rates")]),
)


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db")
    story.head(stg_rates="r1", fct_fees="f1", dim_other="o1")
    return story


def need(story, name="fct_fees", built=None):
    head = story.ledger.last_head().commit
    return need_of(story.state(name), story.time, head, lambda *_: built)


def needy(story, built=None):
    return {s.name for s in story.ledger.states().values() if need(story, s.name, built)}


def certify_all(story):
    for name in needy(story):
        story.run(name)


def test_whatever_has_no_verdict_is_taken_up_once(story):
    assert needy(story) == {"fct_fees", "dim_other"}
    story.run("fct_fees")
    story.run("dim_other", "failed")
    story.wait(days=2)
    assert needy(story) == set()


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ({}, set()),
        ({"fct_fees": "f2"}, {"fct_fees"}),
        ({"stg_rates": "r2"}, {"fct_fees"}),
        ({"dim_new": "n1"}, {"dim_new"}),
    ],
)
def test_a_head_calls_for_what_it_changed_and_what_is_downstream(story, head, expected):
    certify_all(story)
    story.head(**{"stg_rates": "r1", "fct_fees": "f1", "dim_other": "o1"} | head)
    assert needy(story) == expected


def test_a_burst_is_one_need_and_a_revert_is_a_new_one(story):
    first = need(story)
    certify_all(story)
    for fingerprint in ("f2", "f3", "f1"):
        story.head(stg_rates="r1", fct_fees=fingerprint, dim_other="o1")
    assert need(story) not in (None, first)
    story.run()
    assert need(story) is None


def test_nothing_runs_for_a_removed_model_or_a_head_that_does_not_parse(story):
    story.head(stg_rates="r1", fct_fees="f1")
    assert needy(story) == {"fct_fees"}
    story.broken_head()
    assert needy(story) == set()


def test_an_inconclusive_run_is_retried_twice_with_back_off_and_then_triaged(story):
    story.run("dim_other")
    for minutes in (2, 30):
        story.run(verdict="inconclusive")
        story.wait(minutes=minutes - 1)
        assert (needy(story), to_triage(story.state())) == (set(), [])
        story.wait(minutes=1)
        assert needy(story) == {"fct_fees"}
    last = story.run(verdict="inconclusive")
    story.wait(days=9)
    assert needy(story) == set()
    assert [run.run_id for run in to_triage(story.state())] == [last.run_id]


DIFFERS = GateResult.judge(
    "sandbox",
    [Finding(rule="production_differs", severity="error", message="It differs.")],
    sandbox=SandboxEvidence(warehouse="duckdb", claims={"reconciled": "broken"}),
)


@pytest.mark.parametrize(("verdict", "gate"), [("inconclusive", WAITING), ("failed", DIFFERS)])
def test_a_table_that_is_behind_or_wrong_is_looked_at_again_only_after_a_build(
    story, verdict, gate
):
    story.run("dim_other", "failed")
    story.run(verdict=verdict, gates=[gate])
    story.wait(days=2)
    assert needy(story, built=START) == set()
    assert needy(story, built=story.time) == {"fct_fees"}


def test_a_run_on_a_parents_old_table_is_made_again_after_each_build_until_it_is_rebuilt(story):
    certify_all(story)
    story.head(stg_rates="r2", fct_fees="f1", dim_other="o1")
    old_parent = SandboxEvidence(warehouse="duckdb", not_rebuilt=[uid("stg_rates")])
    story.run(gates=[GateResult(gate="sandbox", status="passed", sandbox=old_parent)])
    story.wait(days=1)
    assert needy(story, built=START) == set()
    assert needy(story, built=story.time) == {"fct_fees"}
    story.run()
    assert needy(story, built=story.tick()) == set()


def test_each_later_commit_may_supply_a_missing_ticket(story):
    untraced = Finding(rule="untraced_commit", severity="error", message="No ticket.")
    story.run("dim_other", "failed")
    story.run(verdict="failed", gates=[GateResult.judge("traceability", [untraced])])
    assert needy(story) == set()
    story.head(stg_rates="r1", fct_fees="f1", dim_other="o1")
    assert needy(story) == {"fct_fees"}
    story.run()
    assert needy(story) == set()


def test_a_killed_run_is_made_again(story):
    story.run("dim_other")
    story.start()
    assert needy(story) == set()
    story.wait(hours=1)
    assert needy(story) == {"fct_fees"}


def test_a_launch_that_never_reaches_the_ledger_is_repeated_a_bounded_number_of_times():
    last, minutes = None, []
    for minute in range(600):
        if attempt := next_attempt("changed", last, START + timedelta(minutes=minute)):
            last = attempt
            minutes.append(minute)
    assert minutes == [0, 2, 32]
    assert next_attempt("changed again", last, START).number == 0
