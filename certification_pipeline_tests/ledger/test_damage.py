"""A ledger that is lost, damaged or edited grants nothing, and says so."""

import json
import sqlite3
from contextlib import closing

import pytest

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger, LedgerView
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.ledger.story import Story, uid

FEES = uid("fct_fees")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture
def story(file):
    """A certified model on hold."""
    story = Story(f"sqlite:///{file}")
    with story.ledger:
        story.head(fct_fees="a")
        story.run()
        story.ledger.hold(FEES, "ann", "Month end.")
        yield story


def edit(file, statement):
    with closing(sqlite3.connect(file)) as database, database:
        assert database.execute(statement).rowcount


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "existed, and is now missing"),
        (lambda file: file.write_bytes(b""), "existed, and is now empty"),
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-4096]), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-4096] + b"x" * 4096), "is damaged"),
    ],
)
@pytest.mark.parametrize("opened_as", [Ledger, LedgerView])
def test_a_lost_or_damaged_file_stops_readers_and_writers(story, file, damage, cause, opened_as):
    story.ledger.close()
    damage(file)
    with pytest.raises(InputError, match=cause):
        opened_as(story.url)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE certify_chains SET state = json_remove(state, '$.label.hold')",
        "UPDATE certify_chains SET state = 'junk', position = 'junk'",
        "DELETE FROM certify_chains",
    ],
)
def test_the_stored_state_cannot_release_a_hold(story, file, statement):
    edit(file, statement)
    assert story.ledger.states()[FEES].label.hold.by == "ann"
    assert story.code() == "held"


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM certify_events WHERE kind = 'held'",
        "DELETE FROM certify_events WHERE kind = 'run_finished'",
        "UPDATE certify_events SET body = replace(body, '\"held\"', '\"released\"')",
    ],
)
def test_a_chain_that_was_cut_or_edited_gives_no_answer(story, file, statement):
    edit(file, statement)
    with pytest.raises(InputError, match="The ledger is damaged"):
        story.ledger.states()


def test_the_stored_head_cannot_pass_a_new_commit_for_a_known_one(story, file):
    edit(file, "UPDATE certify_head SET \"commit\" = 'new'")
    assert not story.ledger.confirm_head("new", story.tick())


@pytest.mark.parametrize("column", ["position", "body", "hash", "kind", "at"])
@pytest.mark.parametrize("value", ["'three'", "CAST(x'ff80' AS TEXT)", "x'ff80'"])
def test_an_event_with_anything_in_a_column_reads_as_edited(story, file, column, value):
    edit(file, f"UPDATE certify_events SET {column} = {value} WHERE kind = 'held'")
    done = invoke("audit", "--ledger", story.url, "--format", "json")
    assert done.exit_code == 1, done
    assert "edited" in {problem["code"] for problem in json.loads(done.stdout)["problems"]}


def test_a_full_disk_is_named_and_loses_nothing(story):
    with story.ledger.database.read() as connection:  # SQLite then fails as it does on a full disk
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
    with pytest.raises(Inconclusive, match="disk is full"):
        story.ledger.hold(FEES, "bob", "A long reason. " * 10_000)
    assert story.state().label.hold.by == "ann"


def test_a_reason_that_is_not_utf8_is_refused(story):
    done = invoke("hold", "fct_fees", "--reason", "caf\udce9", "--ledger", story.url)
    assert (done.exit_code, "not UTF-8" in done.stderr) == (2, True)
    assert story.state().label.hold.by == "ann"
