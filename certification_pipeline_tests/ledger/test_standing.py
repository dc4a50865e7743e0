"""Promise 7's own examples, which a random walk may not happen upon."""

import pytest

from certification_pipeline_tests.ledger.story import Story


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db")
    with story.ledger:
        story.head(fct_fees="a")
        yield story


@pytest.mark.parametrize(("old", "new"), [("certified", "failed"), ("failed", "certified")])
def test_a_slow_old_run_overrides_nothing(story, old, new):
    slow = story.start()
    story.run(verdict=new)
    story.finish(slow, old)
    assert story.code() == new


def test_a_run_from_before_a_revert_does_not_count_after_it(story):
    slow = story.start()
    story.head(fct_fees="b")
    story.head(fct_fees="a")
    story.finish(slow)
    assert story.code() == "code_changed"
    story.run()
    assert story.code() == "certified"


@pytest.mark.parametrize("verdict", ["certified", "failed"])
def test_an_outage_changes_nothing(story, verdict):
    story.run(verdict=verdict)
    story.run(verdict="inconclusive")
    assert story.code() == verdict
