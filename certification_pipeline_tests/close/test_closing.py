"""`close` and `approve`, through the commands."""

import subprocess
from datetime import UTC, datetime

import pytest

from certification_pipeline.ledger import LedgerView, chain
from certification_pipeline.pipeline.close.signatures import Signers
from certification_pipeline.settings import Settings
from certification_pipeline_tests.close.books import (
    BUILD_FEES,
    FEES,
    FEES_SQL,
    KEPT,
    MONTH,
    NEXT,
    POLICY,
    STAGING,
)
from certification_pipeline_tests.support import commit, git


def closes(books):
    with LedgerView.of(Settings(project_dir=books.folder)) as ledger:
        return list(ledger.closes().values())


def states(models):
    return {subject: model["state"] for subject, model in models.items()}


def test_the_record_holds_what_an_auditor_asks_for(closed):
    [period] = closed.first_answer["periods"]
    assert (period["period"], period["from"], period["state"]) == (MONTH, f"{MONTH}-01", "closed")
    assert [(m["subject"], m["rows"], m["totals"]) for m in period["models"]] == [
        (FEES, 4, {"fee_usd": "16.000"}),
        (KEPT, 4, {"amount": "800.000"}),
    ]
    assert closed.first_answer["left_out"] == ["model.books.dim_clients"]

    with LedgerView.of(Settings(project_dir=closed.folder)) as ledger:
        [close], head = ledger.closes().values(), ledger.last_head()
    record, fees = close.record, close.record.model(FEES)
    assert close.prepared.by == "ann@example.com"
    assert record.commit == head.commit == git(closed.folder, "rev-parse", "HEAD")
    assert {"certification-pipeline", "dbt-core", "dbt-duckdb"} <= record.versions.keys()
    assert fees.built == ("seed.books.shares", "model.books.stg_sales", FEES)
    assert fees.fingerprints.keys() == {*fees.built, "source.books.raw.sales"}
    assert "amount * 0.02" in record.sql[FEES] and fees.vars == {"rate": 0.02}
    assert [(s.relation, s.rows, s.rows_in_period) for s in fees.sources] == [
        ("prod.main.shares", 2, None),
        ("prod.main.sales", 8, 4),
    ]
    assert (sorted(fees.digests), fees.method.left_out) == (
        ["client_id", "day", "fee_usd"],
        ("loaded_at",),
    )
    assert [change.tickets for change in fees.changes] == [("FIN-1",)]


def test_closing_twice_changes_nothing_and_the_next_close_starts_from_it(closed):
    before = closes(closed)
    again = closed.answer("close", MONTH, key="bob")
    assert again["periods"] == closed.first_answer["periods"] and closes(closed) == before

    closed.answer("close", NEXT, "fct_fees", key="bob")
    fees = closes(closed)[-1].record.model(FEES)
    assert (fees.previous.period, fees.changes, fees.restatement) == (MONTH, (), None)
    assert closed.label()["closed_through"].startswith(NEXT)


def test_a_parent_that_was_edited_refuses_the_close_though_the_model_agrees_with_it(certified):
    certified.execute(f"""
        update stg_sales set amount = 200 where client_id = 1 and day = '{MONTH}-28';
        {BUILD_FEES.format(0.02)} create or replace table fct_kept as from stg_sales""")
    certified.answer("run", "fct_kept")  # which records a match
    models = certified.models("close", MONTH, key="ann", exit_code=1)
    assert states(models) == {FEES: "refused", KEPT: "refused"}
    assert "1 row differs in `fee_usd`" in models[FEES]["reason"]
    assert "is 18.000, and the code gives 16.000" in models[FEES]["reason"]
    assert not closes(certified)


@pytest.mark.parametrize(
    ("period", "key", "reason"),
    [
        (f"{datetime.now(UTC):%Y-%m}", "ann", "has not ended"),
        ("2001-Q4", "ann", "no rows in 2001-Q4"),
        (MONTH, "eve", "may not sign"),
    ],
)
def test_a_refusal_says_why(certified, period, key, reason):
    fees = certified.models("close", period, "fct_fees", key=key, exit_code=1)[FEES]
    assert fees["state"] == "refused" and reason in fees["reason"]
    assert not closes(certified)


def test_one_model_that_is_not_certified_keeps_them_all_open(certified):
    certified.commit(FEES_SQL, "", "where true\n")
    models = certified.models("close", MONTH, key="ann", exit_code=1)
    assert states(models) == {FEES: "refused", KEPT: "open"}
    assert "Its code changed" in models[FEES]["reason"]
    assert certified.answer("periods")["periods"] == []


def test_kept_history_closes_on_its_recorded_match_and_a_reader_of_it_with_it(certified):
    reader = "{{ ref('fct_kept') }}"
    certified.commit(FEES_SQL, "{{ ref('stg_sales') }}", reader)
    certified.answer("run", "fct_fees")
    certified.execute(f"delete from sales where day = '{MONTH}-01'; {STAGING}")
    alone = certified.models("close", MONTH, "fct_fees", key="ann", exit_code=1)[FEES]
    assert "history that fct_kept kept, close that too" in alone["reason"]

    done = certified.certify("close", MONTH, key="ann")
    assert done.exit_code == 0 and "history that today's inputs no longer give" in done.stdout
    record = closes(certified)[0].record
    kept = record.model(KEPT)
    assert [str(day) for day in kept.kept_history.days] == [f"{MONTH}-01"]
    assert (kept.figures.rows, kept.kept_history.rebuilt.rows) == (4, 2)
    assert [source.subject for source in record.model(FEES).sources] == [KEPT]


@pytest.mark.parametrize(
    "change",
    [
        f"insert into sales values (1, '{MONTH}-15', 5); {STAGING}",
        f"delete from sales; {STAGING} update fct_kept set amount = 1 where day = '{MONTH}-01'",
    ],
    ids=["a late fact", "edited history"],
)
def test_what_an_incremental_model_never_matched_is_not_kept_history(certified, change):
    certified.execute(change)
    assert states(certified.models("close", MONTH, "fct_kept", key="ann", exit_code=1)) == {
        KEPT: "refused"
    }


def test_of_two_people_who_close_at_once_the_first_wins(certified, monkeypatch):
    sign = Signers.sign

    def while_bob_closes(*arguments):
        monkeypatch.undo()
        certified.answer("close", MONTH, "fct_kept", key="bob")
        return sign(*arguments)

    monkeypatch.setattr(Signers, "sign", while_bob_closes)
    models = certified.models("close", MONTH, key="ann", exit_code=1)
    assert states(models) == {FEES: "refused", KEPT: "closed"}
    assert [close.prepared.by for close in closes(certified)] == ["bob@example.com"]


def test_a_crash_while_it_is_written_leaves_the_period_open(certified, monkeypatch):
    def crash(*_):
        raise ZeroDivisionError

    monkeypatch.setattr(chain, "save", crash)
    with pytest.raises(ZeroDivisionError):
        certified.certify("close", MONTH, key="ann")
    assert not closes(certified) and certified.answer("periods")["periods"] == []


def test_only_another_listed_person_approves(closed, tmp_path):
    eve = (closed.keys / "eve.pub").read_text()
    closed.write("signers", "", f"eve@example.com {eve}")  # and never committed
    for key, why in (("ann", "someone else"), ("ann2", "someone else"), ("eve", "may not sign")):
        closed.env = {"CERTIFY_USER": "bob@example.com"}
        fees = closed.models("approve", MONTH, key=key, exit_code=1)[FEES]
        closed.env = None
        assert why in fees["reason"]
    assert states(closed.models("periods")) == {FEES: "closed", KEPT: "closed"}

    assert closed.models("approve", MONTH, key="bob")[FEES]["approved_by"] == "bob@example.com"
    [close] = closes(closed)
    closed.answer("approve", MONTH, key="bob")
    assert closes(closed) == [close]

    (tmp_path / "signers").write_text(close.approved.signers)
    (tmp_path / "sig").write_text(close.approved.armored)
    command = "ssh-keygen -Y verify -f signers -I bob@example.com -n certify-close -s sig"
    subprocess.run(command.split(), input=close.text.encode(), cwd=tmp_path, check=True)

    commit(closed.folder, "FIN-2: Bob has left", {"signers": f"eve@example.com {eve}"})
    assert states(closed.models("verify")) == {FEES: "approved", KEPT: "approved"}


def test_a_close_that_nobody_signed_cannot_be_approved(certified):
    assert "Give --key" in certified.certify("close", MONTH).stderr
    certified.commit(POLICY, "signers: signers", "signers: null")
    dates = ("--from", f"{MONTH}-02", "--to", f"{NEXT}-01")
    assert certified.models("close", "Week 9", *dates)[FEES]["rows"] == 4
    assert "no `close.signers`" in certified.certify("approve", "Week 9", key="bob").stderr
    certified.commit(POLICY, "signers: null", "signers: signers")
    assert "did not sign" in certified.certify("approve", "Week 9", key="bob").stdout
