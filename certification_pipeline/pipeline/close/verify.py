"""`certify verify`: production and the signatures, against the record. Nothing is built."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.sandbox.production.closed_figures import check_production
from certification_pipeline.ledger import Ledger, LedgerView
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.period_answers import gathered, model_period
from certification_pipeline.ledger.periods import ClosedPeriod
from certification_pipeline.ledger.selection import known_models, select
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline import branch
from certification_pipeline.pipeline.branch import SeenHead
from certification_pipeline.pipeline.close.head import (
    assignment_for,
    explained,
    known_periods,
    look_up,
    of_production,
    states_with,
)
from certification_pipeline.pipeline.close.names import recorded_name, spelt
from certification_pipeline.pipeline.close.signatures import Signers, is_genuine
from certification_pipeline.pipeline.mode import why_not_production
from certification_pipeline.pipeline.periods import closed_as
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.pipeline.warehouse import Refusal, authorise
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.report.periods import PeriodCheck, Periods
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse as open_production
from certification_pipeline.warehouses.base import QueryError, Warehouse

_Found = Sequence[PeriodCheck] | str
"""Or why production could not be read."""


def verify(
    settings: Settings,
    period: str | None = None,
    models: Sequence[str] = (),
    open_warehouse: OpenWarehouse = open_production,
) -> Periods:
    """It writes to the ledger only if a period's state is not the one on record."""
    with LedgerView.of(settings) as ledger:
        name, models = _period_and_models(period, models, ledger)
        head = look_up(settings, ledger)
        with branch.open_head(of_production(settings), head, ledger) as (workspace, _):
            states = [_with_only(name, state) for state in states_with(name, models, ledger)]
            closes = ledger.closes()
            keys = [state.subject for state in states if state.subject in workspace.project.nodes]
            with authorise(workspace, keys, open_warehouse) as warehouse:
                if isinstance(warehouse, Refusal):
                    raise warehouse.why
                found = {
                    s.subject: _read(s, closes, workspace, warehouse, head, ledger) for s in states
                }

    forged = cache(lambda close: _forged(closes[close], head))
    answers, news = [], {}
    for state in states:
        checks = found[state.subject]
        for before in state.periods:
            now = before if isinstance(checks, str) else reduce(ClosedPeriod.after, checks, before)
            model = model_period(state, now, closes)
            if now != before and not isinstance(checks, str):
                news[state.subject] = checks
            if not now.reopening and (why := forged(now.close) or _unbacked(now, closes)):
                model = model.model_copy(update={"state": "changed", "reason": why})
            elif not now.reopening and isinstance(checks, str):
                model = model.model_copy(update={"state": "inconclusive", "reason": checks})
            answers.append((now.period, model))
    return gathered(answers).model_copy(update={"notes": tuple(_recorded(settings, news))})


def _period_and_models(
    first: str | None, models: Sequence[str], ledger: Ledger
) -> tuple[str | None, Sequence[str]]:
    """Both are optional, so the first argument may be either."""
    if not (known := known_periods(ledger)):
        raise InputError(f"No period is closed in the ledger {ledger.name}.")
    if first and not first[0].isdigit() and spelt(first) not in {each.name for each in known}:
        with suppress(InputError):
            select(known_models(ledger), [first])
            return None, [first, *models]
    return first and recorded_name(first, known), models


def _with_only(name: str | None, state: ModelState) -> ModelState:
    return replace(state, periods=tuple(p for p in state.periods if name in (None, p.period.name)))


def _read(
    state: ModelState,
    closes: Mapping[str, SignedClose],
    workspace: Workspace,
    warehouse: Warehouse,
    head: SeenHead,
    ledger: Ledger,
) -> _Found:
    if not (periods := [closed_as(each, closes) for each in state.periods if not each.reopening]):
        return ()
    run = state.label.last_certified
    model = workspace.project.models.get(state.subject) or Model(
        state.subject, state.name, Relation(None, None, "")
    )
    if not run or run.relation != str(model.relation):
        # The model is gone, or the head or this profile names a table that nobody has certified.
        model = replace(model, relation=Relation(*periods[-1].record.relation))
    if why := why_not_production(model, workspace, warehouse.database, run):
        return why
    try:
        with warehouse.session(assignment_for(model, workspace.policy, head.commit)) as session:
            return [*check_production(model, periods, warehouse, session, ledger.now()).values()]
    except (Inconclusive, QueryError) as trouble:
        return explained(trouble).reason


def _forged(close: SignedClose, head: SeenHead) -> str | None:
    repository, prepared, approved = head.origin.repository, close.prepared, close.approved
    with suppress(InputError):
        if not prepared and Signers.at(repository, close.record.commit):
            return "The policy of its commit asks for the preparer's signature, and it has none."
    for role, signature in (("preparer", prepared), ("approver", approved)):
        if signature and not is_genuine(signature, close.text, repository, head.commit):
            return f"The {role}'s signature, by {signature.by}, does not match the record."
    if approved and (not prepared or prepared.key == approved.key or prepared.by == approved.by):
        return "The signatures are not those of two people."
    return None


def _unbacked(period: ClosedPeriod, closes: Mapping[str, SignedClose]) -> str | None:
    approved = closes[period.close].approved
    if period.approved_by and period.approved_by != (approved and approved.by):
        return f"The ledger has no signature for the approval by {period.approved_by}."
    return None


def _recorded(settings: Settings, news: Mapping[str, Sequence[PeriodCheck]]) -> Iterator[str]:
    """Notes for an auditor, who may be allowed only to read the ledger."""
    if not news:
        return
    try:
        with Ledger.of(settings, create=False) as ledger:
            for subject, checks in news.items():
                ledger.record_checks(subject, checks)
    except (InputError, Inconclusive) as error:
        yield f"What was found is not on record. {error}"
