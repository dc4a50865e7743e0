"""The ledger's answer to `periods`, which the other commands about periods give too."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.periods import ClosedPeriod
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.report.periods import ModelPeriod, Period, Periods, answer_for

_UNDER_NO_POLICY = (
    "The model is removed or has left the policy, so no certification checks this period."
    " Only `certify verify` reads its table."
)


def periods_of(ledger: Ledger, name: str | None = None) -> Periods:
    """As they were last seen. Production is not read."""
    states, closes = ledger.states().values(), ledger.closes()
    return gathered(
        (each.period, model_period(state, each, closes))
        for state in states
        for each in state.periods
        if name in (None, each.period.name)
    )


def gathered(models: Iterable[tuple[Period, ModelPeriod]]) -> Periods:
    by_period = defaultdict(list)
    for period, model in models:
        by_period[period].append(model)
    ordered = sorted(by_period, key=lambda period: (period.first, period.last, period.name))
    return Periods(periods=tuple(answer_for(period, by_period[period]) for period in ordered))


def model_period(
    state: ModelState, closed: ClosedPeriod, closes: Mapping[str, SignedClose]
) -> ModelPeriod:
    close = closes[closed.close].record
    model, fault = close.model(closed.subject), None if closed.reopening else closed.fault
    lost = fault and fault.now and model.lost_period_column(fault.now, fault.changed_columns)
    reason = None if state.in_scope or closed.reopening else _UNDER_NO_POLICY
    if lost:
        reason = f"The table has no date column `{lost}` any more, so its rows cannot be found."
    return ModelPeriod(
        subject=state.subject,
        name=state.name,
        state=closed.state,
        reason=reason,
        rows=model.figures.rows,
        totals=model.figures.totals,
        changed_columns=fault.changed_columns if fault else (),
        now=fault.now if fault and not lost else None,
        close=closed.close,
        commit=close.commit,
        closed_at=closed.closed_at,
        prepared_by=closed.prepared_by,
        approved_by=closed.approved_by,
        reopening=closed.reopening,
        kept_history=model.kept_history,
        restatement=model.restatement,
        changes=model.changes if model.restatement else None,
    )
