"""Rebuilds each model of a close in a session of its own, within the day's budget."""

from collections.abc import Mapping
from dataclasses import replace

from certification_pipeline.compare import Layout
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.ledger import Ledger
from certification_pipeline.overlay import DoesNotBuild
from certification_pipeline.overlay.nodes import parents_first
from certification_pipeline.pipeline.budget import Budget
from certification_pipeline.pipeline.close.head import Production, with_advice
from certification_pipeline.pipeline.close.rebuild import CannotClose, Rebuild, Rebuilt
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.periods import compile_with_ancestors
from certification_pipeline.pipeline.selection import catalog_of
from certification_pipeline.project.nodes import Model
from certification_pipeline.reasons import Reason
from certification_pipeline.report.periods import Period
from certification_pipeline.warehouses.base import QueryError

Stopped = Mapping[str, CannotClose | Inconclusive]
"""Why a model does not close, by unique id."""


def rebuild_all(
    period: Period, layouts: Mapping[str, Layout], production: Production, progress: Progress
) -> tuple[dict[str, Rebuilt], Stopped]:
    """Parents first, since a model may rest on history that one of them has kept."""
    head, warehouse = production.head, production.warehouse
    workspace, ledger = head.workspace, head.ledger
    assignments = {
        node.unique_id: production.assignment(node)
        for node in parents_first(workspace.project, layouts)
        if isinstance(node, Model) and node.unique_id in layouts
    }
    connection = warehouse.compile_output(next(iter(assignments.values())))
    project, policy = compile_with_ancestors(workspace, assignments, connection), workspace.policy
    pii = PiiTracer(project, policy, catalog_of(head.settings, project, policy))
    room = len(assignments) * (policy.close.max_bytes_billed or 0)
    budget = Budget.of(workspace, warehouse, ledger, room)
    with_history = _closed_on_kept_history(period, ledger)
    rebuilt: dict[str, Rebuilt] = {}
    stopped: dict[str, CannotClose | Inconclusive] = {}
    for done, (key, assignment) in enumerate(assignments.items(), start=1):
        model = project.models[key]
        progress(f"[{done}/{len(assignments)}] Rebuilding {model.label} from its sources")
        own = policy.narrowed(model.is_meant_by)
        earlier = ledger.digests(model.unique_id, str(model.relation))
        try:
            with budget.allowance(assignment) as allowed, allowed.session() as session:
                rebuild = Rebuild(
                    model, period, project, own, warehouse, session, earlier, ledger.now()
                )
                rebuilt[key] = rebuild.run(_without_pii(layouts[key], model, pii), with_history)
        except CannotClose as why:
            stopped[key] = why
        except DoesNotBuild as error:
            stopped[key] = CannotClose(f"{error.node.name} cannot be rebuilt. {error}")
        except (Inconclusive, QueryError) as trouble:
            stopped[key] = with_advice(trouble)
        else:
            if rebuilt[key].kept_history:
                with_history.add(key)
    return rebuilt, stopped


def _closed_on_kept_history(period: Period, ledger: Ledger) -> set[str]:
    states, closes = ledger.states(), ledger.closes()
    return {
        key
        for key, state in states.items()
        if (closed := state.period(period.name))
        and closed.state in ("closed", "approved")
        and closes[closed.close].record.model(closed.subject).kept_history
    }


def _without_pii(layout: Layout, model: Model, tracer: PiiTracer) -> Layout:
    """Totals stay on the record for ever, so none is taken of a column that may hold PII."""
    try:
        return layout.without_totals_of(tracer.columns(model))
    except Inconclusive as unknown:
        if unknown.code != Reason.PII_UNTRACED:
            raise
        return replace(layout, additive=(), semi_additive=())
