"""`verify`, `reopen`, and what every run checks of a closed period."""

from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline import periods
from certification_pipeline.settings import Settings
from certification_pipeline_tests.close.books import (
    BUILD_FEES,
    FEES,
    FEES_SQL,
    KEPT,
    MONTH,
    NEXT,
    RATE,
    STAGING,
    STAGING_SQL,
)
from certification_pipeline_tests.support import git

ONE_ROW = f"where client_id = 1 and day = '{MONTH}-28'"


def test_one_cent_is_found_and_withdraws_the_label_until_it_is_put_back(closed):
    closed.execute(f"update fct_fees set fee_usd = fee_usd + 0.01 {ONE_ROW}")
    models = closed.models("verify", exit_code=1)
    assert (models[FEES]["state"], models[KEPT]["state"]) == ("changed", "closed")
    assert models[FEES]["changed_columns"] == ["fee_usd"]
    assert models[FEES]["now"] == {"rows": 4, "totals": {"fee_usd": "16.010"}}
    for form in ("text", "markdown", "html"):
        said = closed.certify("periods", "--format", form).stdout
        assert all(word in said for word in (MONTH, "fct_fees", "fee_usd", "16.010"))
    label = closed.label()
    assert (label["certified"], label["claims"]["closed_periods"]) == (False, "broken")
    assert "has changed" in closed.certify("approve", MONTH, key="bob").stdout

    result = closed.run(exit_code=1)
    assert list(result["found"]) == ["closed_period_changed"]
    assert result["claims"]["closed_periods"] == "broken"

    closed.execute(BUILD_FEES.format(0.02))
    assert closed.run()["claims"]["closed_periods"] == "held"
    assert closed.models("periods")[FEES]["state"] == "closed"


def test_the_label_returns_when_verify_finds_the_rows_restored(closed):
    for change, exit_code in (("+", 1), ("-", 0)):
        closed.execute(f"update fct_fees set fee_usd = fee_usd {change} 0.01 {ONE_ROW}")
        closed.answer("verify", "fct_fees", exit_code=exit_code)
    events = [event["kind"] for event in closed.answer("history", "fct_fees")["events"]]
    assert events == ["restored", "lapsed", "closed"] and closed.label()["certified"]


def test_a_table_that_is_dropped_or_has_lost_its_period_column_has_changed(closed):
    closed.execute("drop table fct_fees; alter table fct_kept rename day to booked")
    assert "fewer rows" in closed.run(exit_code=1)["found"]["closed_period_changed"]["message"]
    said = closed.certify("verify", "fct_kept")
    assert said.exit_code == 1 and "no date column `day`" in said.stdout
    assert "is now 0" not in said.stdout


def test_an_approval_by_a_key_that_git_never_listed_is_found(closed):
    with Ledger.of(Settings(project_dir=closed.folder)) as ledger:
        [close] = ledger.closes().values()
        ledger.approve(close.id, close.prepared.model_copy(update={"by": "bob@example.com"}))
    found = closed.models("verify", "fct_fees", exit_code=1)
    assert list(found) == [FEES] and "approver's signature" in found[FEES]["reason"]


def test_a_late_fact_raises_no_alarm_until_it_is_built_and_is_then_the_cause(closed):
    closed.execute(f"insert into sales values (1, '{MONTH}-15', 50); {STAGING}")
    closed.commit(FEES_SQL, "", "where true\n")
    result = closed.run()
    assert not result["found"] and result["claims"]["closed_periods"] == "held"
    assert f"A rebuild differs from production in {MONTH}" in " ".join(result["gate"]["notes"])

    closed.execute(BUILD_FEES.format(0.02))
    closed.answer("reopen", MONTH, "fct_fees", "--reason", "A late sale")
    restated = closed.models("close", MONTH, key="ann")[FEES]["restatement"]
    assert restated["changed_sources"] == ["source.books.raw.sales"]


def test_a_new_rate_is_stopped_until_the_period_is_reopened(closed):
    closed.answer("approve", MONTH, key="bob")
    new_rate = closed.commit(*RATE, "FIN-7: Raise the rate")
    assert closed.run(exit_code=1)["found"]["restatement"]["evidence"] == [
        "fee_usd is 16.000, and would become 24.000."
    ]

    reopened = closed.models("reopen", MONTH, "fct_fees", "--reason", "The contract changed")
    assert (reopened[FEES]["state"], reopened[KEPT]["state"]) == ("reopened", "approved")
    closed.execute(BUILD_FEES.format(0.03))
    assert closed.run()["claims"]["closed_periods"] == "unchecked"
    said = closed.certify("close", MONTH, key="bob").stdout
    assert "fee_usd was 16.000, and is restated as 24.000." in said
    assert "The contract changed" in said and f"{new_rate[:8]} (FIN-7)" in said
    assert "Sources that changed" not in said
    assert closed.models("periods")[FEES]["state"] == "closed"
    assert closed.answer("approve", MONTH, key="ann")["periods"][0]["state"] == "approved"
    events = [event["kind"] for event in closed.answer("history", "fct_fees")["events"]]
    assert events == ["approved", "closed", "reopened", "lapsed", "approved", "closed"]


def test_a_change_to_an_ancestor_restates_before_production_shows_it(closed):
    closed.commit("seeds/shares.csv", "2,3", "2,4")
    assert "restatement" in closed.run(exit_code=1)["found"]


def test_a_new_column_and_a_later_rate_restate_nothing_and_are_checked_once(closed, monkeypatch):
    later = f"case when day >= '{NEXT}-01' then 2 else 1 end * amount * share as amount, 1 as one"
    closed.commit(STAGING_SQL, "amount * share as amount", later)
    closed.commit(FEES_SQL, "select", "select 'x' as note,")
    assert not closed.run(exit_code=3)["found"]
    monkeypatch.delattr(periods, "open_commit")
    closed.execute("alter table fct_fees add note text default 'x'")
    assert closed.run()["claims"]["closed_periods"] == "held"


def test_without_the_closing_commit_only_the_recorded_figures_clear_new_code(closed):
    closed.write(FEES_SQL, "", "where true\n")
    git(closed.folder, "commit", "--all", "--amend", "--no-edit")
    git(closed.folder, "reflog", "expire", "--expire=now", "--all")
    git(closed.folder, "prune")
    assert closed.run("fct_fees")["claims"]["closed_periods"] == "held"
