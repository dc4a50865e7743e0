"""Closes a period of a `Story`, or scores its model, with no warehouse."""

from datetime import date

from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.events import Scored
from certification_pipeline.report.periods import Close, PeriodCheck
from certification_pipeline_tests.ledger.story import uid

FEES = uid("fct_fees")


def close(story, month=1, sign=lambda _: None, name=None, **of_the_model):
    state = story.state()
    model = {
        "subject": FEES,
        "name": "fct_fees",
        "relation": ("prod", "marts", "fct_fees"),
        "figures": {"rows": 6000, "totals": {"fee_usd": "132817.26"}},
        "method": {"period_column": "day", "time_zone": "UTC"},
        "run_id": state.label.deciding.run_id,
        "built": [FEES],
        "vars": {"rate": 0.02},
        "sources": [
            {"subject": "source.finance.raw.sales", "relation": "prod.raw.sales", "rows": 18000}
            | {"period_column": "day", "rows_in_period": 6100}
        ],
    } | {part: {} for part in ("digests", "fingerprints", "code")}
    days = {"first": date(2026, month, 1), "last": date(2026, month, 31 if month != 2 else 28)}
    text = Close(
        period={"name": name or f"2026-{month:02}", **days},
        project="finance",
        ledger=story.ledger.id,
        database="prod",
        commit=story.ledger.last_head().commit,
        prepared_by="ann@example.com",
        prepared_at=story.tick(),
        versions={"dbt-core": "1.11.16"},
        models=[model | of_the_model],
        sql={FEES: "select amount * 0.02 as fee_usd from sales"},
    ).model_dump_json(indent=2)
    signed = SignedClose(text, sign(text))
    assert story.ledger.record_close(signed, {FEES: state})
    return signed


def find(story, signed, found="changed"):
    """As `certify verify` does."""
    check = PeriodCheck(
        period=signed.record.period.name,
        close=signed.id,
        found=found,
        changed_columns=["fee_usd"],
        now={"rows": 6000, "totals": {"fee_usd": "132817.27"}},
    )
    story.ledger.record_checks(FEES, [check])


def score(story, caught=19, missed=1):
    fingerprint, counts = story.state().model.fingerprint, {"caught": caught, "missed": missed}
    assert story.ledger.record_score(
        FEES, Scored(commit="c", fingerprint=fingerprint, score=counts)
    )
