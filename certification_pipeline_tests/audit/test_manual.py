"""What docs/auditors.md says of the label itself, and that none of its sentences lacks a test."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from certification_pipeline.report import GateResult
from certification_pipeline.report.claims import STATEMENTS
from certification_pipeline_tests.audit import manual
from certification_pipeline_tests.audit.closing import FEES, close, find
from certification_pipeline_tests.audit.manual import says
from certification_pipeline_tests.audit.pack import Pack, words
from certification_pipeline_tests.audit.test_pages import WAIVED
from certification_pipeline_tests.ledger.story import Story


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db")
    story.head(fct_fees="a")
    with story.ledger:
        yield story


def test_each_sentence_has_a_test():
    for file in Path(__file__).parent.glob("test_*.py"):
        import_module(f"certification_pipeline_tests.audit.{file.stem}")
    assert [phrase for phrase in manual.TESTED if phrase not in manual.TEXT] == []
    assert [s for s in manual.sentences() if not any(map(s.__contains__, manual.TESTED))] == []


@says('"Certified" says', "Nobody can grant it by hand", "An outage withdraws nothing")
def test_only_a_certification_that_passes_gives_the_label(story):
    story.run(verdict="passed", mode="rehearsal")
    story.run(verdict="inconclusive")
    story.ledger.hold(FEES, "Ann", "To release it.")
    story.ledger.release(FEES, "Ann", "Now it is certified.")
    assert story.code() == "inconclusive"
    story.run()
    story.run(verdict="inconclusive")
    assert story.code() == "certified"


@says("The label is withdrawn when", "the code changes", "a later run fails", "on hold")
@says("a closed period changes", "or a waiver expires")
@pytest.mark.parametrize(
    ("code", "happen"),
    [
        ("code_changed", lambda story: story.head(fct_fees="b")),
        ("failed", lambda story: story.run(verdict="failed")),
        ("period_changed", lambda story: find(story, close(story))),
        ("expired", lambda story: story.wait(days=30)),
        ("held", lambda story: story.ledger.hold(FEES, "Ann", "Disputed.")),
        (
            "waiver_expired",
            lambda story: (
                story.wait(days=110),
                story.run(gates=[GateResult.judge("static", [WAIVED])]),
                story.wait(days=20),
            ),
        ),
    ],
)
def test_what_withdraws_the_label(story, code, happen):
    story.run()
    happen(story)
    assert story.code() == code


@says("says nothing about one that is unchecked")
@says("is listed as its *claims*", "Each is `held`", *(f"| `{claim}` |" for claim in STATEMENTS))
def test_the_claims_are_those_of_the_pages(story, tmp_path):
    assert (
        dict(re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", manual.TEXT)).items() >= STATEMENTS.items()
    )
    story.run()
    index = Pack(story, tmp_path / "out", "--to", "2026-03-03").index
    shown, _, unchecked = words(index).partition("did not check")
    assert [claim for claim, text in STATEMENTS.items() if text in shown] == ["standards"]
    assert all(text in unchecked for claim, text in STATEMENTS.items() if claim != "standards")


@says("**never** says", "that anyone approved", "source data is right", "rows outside the dates")
@says("that the policy is strict", "shows its policy, its waivers and the rules that were off")
def test_a_page_says_what_the_label_does_not(story, tmp_path):
    result = story.run(gates=[GateResult.judge("static", [WAIVED], rules_off=["contract"])])
    page = words(Pack(story, tmp_path / "out").page(result))
    limits = page.partition("It never claims")[2]
    assert all(text in limits for text in ("anyone approved", "source data", "outside the dates"))
    for text in ("valid_for_days 30", "Waivers owner", "turns these rules off: contract"):
        assert text in page


@says("That an event is true", "A false event", "Who or when", "Names and times are")
@says("That nothing is missing", "A run that used another ledger")
def test_what_a_chain_cannot_prove(story, tmp_path):
    story.time = story.time.replace(year=2025)
    invented = story.run(started_by="the CFO")
    elsewhere = Story(f"sqlite:///{tmp_path}/other.db")
    with elsewhere.ledger:
        elsewhere.head(fct_fees="a")
        elsewhere.run(verdict="failed")
    [run] = Pack(story, tmp_path / "out").runs
    assert (run["run_id"], run["started_by"]) == (invented.run_id, "the CFO")
    assert run["started_utc"].startswith("2025")
