"""`certify verify`: production and the signatures, against the record. Nothing is built."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.sandbox.production.closed_figures import Closed, check_production
from certification_pipeline.ledger import Ledger, LedgerView
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.period_answers import gathered, model_period
from certification_pipeline.ledger.periods import ClosedPeriod
from certification_pipeline.ledger.selection import known_models, select
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline.close.head import (
    Production,
    ProjectAtHead,
    project_at_head,
    with_advice,
)
from certification_pipeline.pipeline.close.names import (
    known_periods,
    recorded_name,
    spelt,
    states_with,
)
from certification_pipeline.pipeline.close.signatures import Signers, is_genuine
from certification_pipeline.pipeline.mode import why_not_production
from certification_pipeline.pipeline.periods import recorded_periods
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline.report.periods import PeriodCheck, Periods
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import QueryError


def verify(
    settings: Settings,
    period: str | None = None,
    models: Sequence[str] = (),
    opener: OpenWarehouse = open_warehouse,
) -> Periods:
    """It writes to the ledger only if a period's state is not the one on record."""
    with LedgerView.of(settings) as ledger:
        name, models = _period_and_models(period, models, ledger)
        with project_at_head(settings, ledger) as head:
            states = [_with_only(name, state) for state in states_with(name, models, ledger)]
            closes = ledger.closes()
            with head.production([state.subject for state in states], opener) as production:
                found = [_check(s, recorded_periods(s, closes), production) for s in states]

    forged = cache(lambda close: _forged(closes[close], head))
    answers, news = [], {}
    for state, (checks, doubt) in zip(states, found, strict=True):
        for before in state.periods:
            now = reduce(ClosedPeriod.after, checks, before)
            if now != before:
                news[state.subject] = checks
            model = model_period(state, now, closes)
            if not now.reopening and (why := forged(now.close) or _unsigned_approval(now, closes)):
                model = model.model_copy(update={"state": "changed", "reason": why})
            elif not now.reopening and doubt:
                model = model.model_copy(update={"state": "inconclusive", "reason": doubt})
            answers.append((now.period, model))
    return gathered(answers).model_copy(update={"notes": tuple(_record(settings, news))})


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


def _check(
    state: ModelState, periods: Sequence[Closed], production: Production
) -> tuple[Sequence[PeriodCheck], str | None]:
    """What the model's table holds, or why that is not known.

    Where newer code names another table, that one is read as soon as it is built.
    """
    if not periods:
        return (), None
    head, warehouse, run = production.head, production.warehouse, state.label.last_certified
    table = _certified_table(state, periods[-1], head)
    model = head.workspace.project.models.get(state.subject)
    model = model or Model(state.subject, state.name, table)
    certified = replace(model, relation=table)
    if elsewhere := why_not_production(certified, head.workspace, warehouse.database, run):
        return (), elsewhere
    # The code that was certified names another table only under another profile.
    is_same_code = run and run.relation and run.fingerprint == head.fingerprints.get(state.subject)
    has_moved = model.relation != table and not (is_same_code or model.is_ephemeral)
    doubt = why_not_production(model, head.workspace, warehouse.database, run)
    try:
        with warehouse.session(production.assignment(model)) as session:
            tables = [certified]
            if has_moved and session.columns(model.relation):
                tables = [model, certified] if doubt and session.columns(table) else [model]
            now = head.ledger.now()
            first, *others = (check_production(t, periods, warehouse, session, now) for t in tables)
    except (Inconclusive, QueryError) as trouble:
        return (), with_advice(trouble).reason
    return ((), doubt) if any(other != first for other in others) else ([*first.values()], None)


def _certified_table(state: ModelState, closed: Closed, head: ProjectAtHead) -> Relation:
    """After a rename, that of the former name until the model is certified again."""
    name = run.relation if (run := state.label.last_certified) else None
    if not name and state.formerly:
        former = head.ledger.state(state.formerly[-1].subject).model
        name = former.relation if former else None
    recorded = Relation(*closed.record.relation)
    model = head.workspace.project.models.get(state.subject)
    if model and name == str(model.relation):
        return model.relation
    if not name or name == str(recorded):
        return recorded
    database, schema, identifier = ["", "", *name.rsplit(".", 2)][-3:]
    return Relation(database or None, schema or None, identifier)


def _forged(close: SignedClose, head: ProjectAtHead) -> str | None:
    prepared, approved = close.prepared, close.approved
    with suppress(InputError):
        if not prepared and Signers.at(head.repository, close.record.commit):
            return "The policy of its commit asks for the preparer's signature, and it has none."
    for role, signature in (("preparer", prepared), ("approver", approved)):
        if signature and not is_genuine(signature, close.text, head.repository, head.commit):
            return f"The {role}'s signature, by {signature.by}, does not match the record."
    if approved and (not prepared or prepared.key == approved.key or prepared.by == approved.by):
        return "The signatures are not those of two people."
    return None


def _unsigned_approval(period: ClosedPeriod, closes: Mapping[str, SignedClose]) -> str | None:
    approved = closes[period.close].approved
    if period.approved_by and period.approved_by != (approved and approved.by):
        return f"The ledger has no signature for the approval by {period.approved_by}."
    return None


def _record(settings: Settings, news: Mapping[str, Sequence[PeriodCheck]]) -> Iterator[str]:
    """Gives a note if it cannot, as for an auditor who may only read the ledger."""
    if not news:
        return
    try:
        with Ledger.of(settings, create=False) as ledger:
            for subject, checks in news.items():
                ledger.record_checks(subject, checks)
    except (InputError, Inconclusive) as error:
        yield f"What was found is not on record. {error}"
