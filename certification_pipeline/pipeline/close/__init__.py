"""`certify close`: the free checks, a rebuild of each model, and one record for them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from certification_pipeline.compare import Layout, layout_of
from certification_pipeline.errors import InputError
from certification_pipeline.gates.sandbox.production.closed_figures import production_rows
from certification_pipeline.identity import current_user
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.period_answers import gathered, model_period
from certification_pipeline.ledger.standing import standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline.close.head import Production, project_at_head
from certification_pipeline.pipeline.close.names import known_periods, period_named
from certification_pipeline.pipeline.close.rebuild import CannotClose
from certification_pipeline.pipeline.close.rebuilds import Stopped, rebuild_all
from certification_pipeline.pipeline.close.records import close_record
from certification_pipeline.pipeline.close.signatures import Signers, key_file
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.mode import why_not_production
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.pipeline.selection import select
from certification_pipeline.policy.sandbox import today_in
from certification_pipeline.project.nodes import Model
from certification_pipeline.report.periods import ModelPeriod, Period, Periods
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Field

_NAME_ONE = "Name one in `meta.period_column`."
_OVERTAKEN = "A model was closed, changed or lost its label during the rebuild. Run this again."


@dataclass(frozen=True)
class CloseRequest:
    period: str
    models: Sequence[str] = ()
    first: date | None = None
    last: date | None = None
    key: Path | None = None
    started_by: str | None = None
    open_warehouse: OpenWarehouse = open_warehouse


def close(
    settings: Settings, request: CloseRequest, progress: Progress = lambda _: None
) -> Periods:
    """It reads the head of the policy's branch, whatever is checked out."""
    with Ledger.of(settings) as ledger:
        period = period_named(request.period, request.first, request.last, known_periods(ledger))
        progress("Reading the project")
        with project_at_head(settings, ledger) as head:
            project = head.workspace.project
            selected = select(project, head.workspace.policy, request.models)
            keys = [m.unique_id for m in selected if request.models or not m.is_ephemeral]
            states = {key: ledger.state(key) for key in keys}
            still_open = [key for key in keys if not _is_closed(states[key], period)]
            read = {*keys, *project.ancestors(keys)}
            with head.production(read, request.open_warehouse) as production:
                layouts = {key: _layout(project.models[key], production) for key in still_open}
                left_out = [key for key in layouts if not (layouts[key].period or request.models)]
                if left_out == keys:
                    raise InputError(f"No model under the policy has a period column. {_NAME_ONE}")
                layouts = {key: layout for key, layout in layouts.items() if key not in left_out}
                stopped = _close_all(period, layouts, states, request, production, progress)

        states = {key: ledger.state(key) for key in keys if key not in left_out}
        closes = ledger.closes()

    def answer(state: ModelState) -> ModelPeriod:
        if (closed := state.period(period.name)) and not closed.reopening:
            return model_period(state, closed, closes)
        why = stopped.get(state.subject)
        return ModelPeriod(
            subject=state.subject,
            name=state.name,
            state="refused" if isinstance(why, CannotClose) else "inconclusive" if why else "open",
            reason=why and project.mask(str(why)),
        )

    notes = () if layouts else (f"{period.name} was closed already. Nothing changed.",)
    found = gathered((period, answer(state)) for state in states.values())
    return found.model_copy(update={"left_out": tuple(left_out), "notes": notes})


def _close_all(
    period: Period,
    layouts: Mapping[str, Layout],
    states: Mapping[str, ModelState],
    request: CloseRequest,
    production: Production,
    progress: Progress,
) -> Stopped:
    """All of these models, or none of them."""
    if not layouts:
        return {}
    ledger, key = production.head.ledger, request.key
    signers = _signers(production, key)

    reasons = {k: _why_not(period, states[k], layouts[k], production) for k in layouts}
    if any(reasons.values()):
        return {k: CannotClose(why) for k, why in reasons.items() if why}

    rebuilt, stopped = rebuild_all(period, layouts, production, progress)
    if stopped:
        return stopped

    record = close_record(period, rebuilt, states, production, request.started_by or current_user())
    text, signature = record.model_dump_json(indent=2) + "\n", None
    if signers and key and not (signature := signers.sign(text, key, ledger.now())):
        return dict.fromkeys(layouts, CannotClose(signers.refusal(key)))

    if not ledger.record_close(SignedClose(text, signature), states):
        return dict.fromkeys(layouts, CannotClose(_OVERTAKEN))
    return {}


def _is_closed(state: ModelState, period: Period) -> bool:
    return any(each.period.name == period.name for each in state.closed_periods)


def _layout(model: Model, production: Production) -> Layout:
    """A table that is missing is known by its declared columns, so that it is not left out."""
    warehouse, assignment = production.warehouse, production.assignment(model)
    with warehouse.session(assignment) as session:
        fields = production_rows(model, warehouse, session).fields
    declared = [Field(column.name, column.data_type or "text") for column in model.columns]
    return layout_of(model, fields or declared, warehouse.dialect, assignment.policy.time_zone)


def _signers(production: Production, key: Path | None) -> Signers | None:
    signers = Signers.at(production.head.repository, production.head.commit)
    if signers and not key:
        raise InputError("The policy has `close.signers`, so the preparer signs. Give --key.")
    if key and not signers:
        raise InputError("--key needs `close.signers` in the policy at the branch's head.")
    if key:
        key_file(key)
    return signers


def _why_not(
    period: Period, state: ModelState, layout: Layout, production: Production
) -> str | None:
    workspace, now = production.head.workspace, production.head.ledger.now()
    model, run = workspace.project.models[state.subject], state.label.deciding
    if period.last >= today_in(layout.time_zone, now):
        return f"{period.name} has not ended: its last day is {period.last}."
    if not ((label := standing(state, now)).certified and run):
        return f"It is not certified. {label.reason}"
    if not layout.period:
        return f"It has no period column. {_NAME_ONE}"
    if run.relation != str(model.relation):
        return f"The profile leads to {model.relation}, and {run.relation} was certified."
    return why_not_production(model, workspace, production.warehouse.database, run)
