"""What the ledger keeps, on both databases."""

from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger, LedgerView, chain, tables
from certification_pipeline.ledger.answers import status_of
from certification_pipeline.ledger.events import Event, Held
from certification_pipeline.ledger.history import history_of
from certification_pipeline.report import GateResult
from certification_pipeline.report.sandbox import DataTestResult, Sample
from certification_pipeline.report.triage import Evidence, Triage
from certification_pipeline_tests.ledger.story import START, Story, uid

FEES = uid("fct_fees")


class Blessed(Event):
    kind = "blessed"


class HeldLater(Held):
    version = 2


def stored(story, column):
    with story.ledger.database.read() as connection:
        return " ".join(connection.scalars(select(column)))


def test_a_run_is_read_back_whole_by_another_connection(story):
    story.head(fct_fees="a")
    result = story.run(verdict="failed", link="http://dagster.example/runs/1")
    with Ledger(story.url, create=False) as other:
        (run,) = other.runs(FEES)
        assert other.last_head().seen_at == START + timedelta(seconds=1)
    assert run.result == result
    assert (run.start.fingerprint, run.start.started_by) == ("a", "ci@example.com")
    assert run.start.policy["valid_for_days"] == 30
    assert run.outcome.reason == "owner: None."


def test_a_repeated_start_or_finish_adds_nothing(story):
    story.head(fct_fees="a")
    run = story.start(run_id="once")
    story.start(run_id="once")
    story.finish(run, "failed")
    story.finish(run, "certified")
    assert len(story.ledger.entries(FEES)) == 3
    assert story.code() == "failed"


def test_history_is_newest_first_and_shows_a_run_that_never_ended(story):
    story.head(fct_fees="a")
    story.run()
    story.run(verdict="passed", mode="rehearsal")
    story.start()
    history = history_of(story.ledger, FEES, 2)
    assert [run.verdict for run in history.runs] == ["unfinished", "passed"]
    assert history.more


def test_status_answers_for_a_past_time(story):
    story.head(fct_fees="a")
    story.run()
    then = story.tick()
    story.head(fct_fees="b")
    assert status_of(story.ledger, at=then).models[0].certified
    assert status_of(story.ledger).models[0].reason_code == "code_changed"
    with pytest.raises(InputError, match="Did you mean `fct_fees`"):
        status_of(story.ledger, ["fct_fess"])


@pytest.mark.parametrize("event", [Blessed(), HeldLater(by="ann", reason="From a later release.")])
def test_readers_skip_a_kind_or_version_that_they_do_not_know(story, event):
    story.head(fct_fees="a")
    run = story.start()
    with story.ledger.database.write() as connection:
        chain.append(connection, story.tick(), (chain.tip(connection, FEES), event))
        connection.execute(tables.chains.update().values(fold_version=99, state="a later shape"))
    assert story.ledger.entries(FEES)[-1].event is None
    story.finish(run)
    assert story.code() == "certified"
    assert story.state() == story.ledger.state_at(FEES, story.time)


def test_sample_rows_stay_out_of_the_chain_and_expire(story):
    sample = Sample(digest="d1", columns=("client",), rows=(("client-4711",),))
    test = DataTestResult(test="unique", status="fail", failures=1, sample=sample)
    gate = GateResult(gate="sandbox", status="failed", tests=(test,))
    story.head(fct_fees="a")
    run_id = story.run(verdict="failed", gates=[gate]).run_id

    def kept():
        return story.ledger.run(run_id).result.gates[0].tests[0].sample

    assert "client-4711" not in stored(story, tables.events.c.body)
    story.wait(days=29)
    assert kept() == sample
    story.wait(days=1)
    assert (kept().rows, kept().digest) == ((), sample.digest)
    story.ledger.purge_samples()
    assert stored(story, tables.samples.c.rows) == ""


def test_rows_that_triage_quotes_expire_with_the_samples_even_if_the_answer_is_reused(story):
    quote = Evidence(source="query_rows", ref="unique", excerpt="client-4711")
    answer = Triage(decided_by="agent", summary="A client is doubled.", evidence=(quote,))
    story.head(fct_fees="a")
    story.ledger.record_triage(story.run(verdict="failed").run_id, answer, "same failure")
    story.wait(days=29)
    again = story.run(verdict="failed").run_id
    story.ledger.record_triage(again, story.ledger.earlier_triage("same failure"))
    assert story.ledger.run(again).result.triage == answer
    story.wait(days=1)
    assert story.ledger.run(again).result.triage == answer.without_rows()
    story.ledger.purge_samples()
    assert "client-4711" not in stored(story, tables.events.c.body)
    assert stored(story, tables.samples.c.rows) == ""


def test_two_processes_share_a_daily_budget(story):
    with Ledger(story.url, clock=story.tick) as other:
        first = story.ledger.reserve("bytes", wanted=2**40, limit=2**40 + 5)
        assert (first.amount, other.reserve("bytes", 2**40, 2**40 + 5).amount) == (2**40, 5)
        assert other.reserve("bytes", 2**40, 2**40 + 5).amount == 0
        assert other.reserve("agent_calls", 1, 1).amount == 1
        story.ledger.settle(first, 2**40 - 7)
        assert other.reserve("bytes", 2**40, 2**40 + 5).amount == 7
        story.wait(days=1)
        assert other.reserve("bytes", 2**40, 2**40 + 5).amount == 2**40


@pytest.mark.parametrize("reason", ["'); drop table certify_events; --", "naïve 💸 \0 %s :x"])
def test_a_reason_stays_text(story, reason):
    story.head(fct_fees="a")
    story.ledger.hold(FEES, "ann", reason)
    assert story.state().label.hold.reason == reason


def test_the_migrations_make_the_declared_schema(story):
    with story.ledger.database.read() as connection:
        options = {"version_table": tables.VERSION_TABLE}
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []


def test_a_ledger_of_a_later_release_is_refused(story):
    with story.ledger.database.write() as connection:
        connection.execute(text(f"UPDATE {tables.VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(InputError, match="later release"):
        Ledger(story.url)


def test_a_reader_makes_no_ledger(url):
    with pytest.raises(InputError, match="There is no ledger"):
        Ledger(url, create=False)


def test_a_role_that_can_only_read_gets_its_answer(postgres):
    story = Story(postgres.emptied_database())
    with story.ledger:
        story.head(fct_fees="a")
        story.run()
    reader = f"{story.url}&options=-c default_transaction_read_only%3Don"
    with LedgerView(reader, clock=story.tick) as view:
        assert view.confirm_head(view.last_head().commit, story.tick())
        assert status_of(view).models[0].certified


def test_an_outage_of_the_server_is_inconclusive_and_passes(postgres):
    story = Story(postgres.emptied_database())
    with story.ledger:
        story.head(fct_fees="a")
        story.run()
        postgres.stop()
        try:
            with pytest.raises(Inconclusive, match="is unavailable"):
                story.code()
        finally:
            postgres.start()
        assert story.code() == "certified"


def test_a_missing_database_is_bad_input_and_shows_no_password(postgres):
    with pytest.raises(InputError, match="does not exist") as refusal:
        Ledger(postgres.url("absent").replace("certify@", "certify:hunter2@"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("ledger.db", "not a URL"),
        ("mysql://ann:hunter2@localhost/ledger", "cannot run on mysql"),
        ("postgresql://ann:hunter2@x@localhost/ledger", "%40"),
        ("sqlite://", "needs a file"),
        (f"sqlite:///{__file__}", "not a database"),
    ],
)
def test_a_wrong_url_gets_one_message(typed, message):
    with pytest.raises(InputError, match=message) as refusal:
        Ledger(typed)
    assert "hunter2" not in str(refusal.value)
