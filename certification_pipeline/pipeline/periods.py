"""Gives each sandbox its model's closed periods, and the code that closed them if that differs."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.sandbox import SandboxRun
from certification_pipeline.gates.sandbox.production.closed_figures import Closed, Recoded
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.periods import ClosedPeriod
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline.past import code_of
from certification_pipeline.pipeline.warehouse import Refusal
from certification_pipeline.project.dbt import Connection
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace, open_commit
from certification_pipeline.reasons import Reason
from certification_pipeline.report.periods import Code, code_digest
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses.base import Warehouse


def with_closed_periods(
    runs: Mapping[str, SandboxRun],
    settings: Settings,
    workspace: Workspace,
    warehouse: Warehouse | Refusal,
    ledger: Ledger,
) -> dict[str, SandboxRun]:
    runs, project = dict(runs), workspace.project
    if isinstance(warehouse, Refusal) or not ledger.closes():
        return runs
    states, closes = ledger.states(), ledger.closes()
    stale: dict[str, dict[str, list[Closed]]] = defaultdict(lambda: defaultdict(list))
    for key, run in runs.items():
        periods = [p for p in _periods_of(project.models[key], states) if not p.reopening]
        runs[key] = replace(run, closed=[closed_as(each, closes) for each in periods])
        code = periods and code_digest(code_of(workspace, key).values())
        for each, closed in zip(periods, runs[key].closed, strict=True):
            is_known = code in (each.code.digest, closed.record.code_digest)
            if not (is_known or each.state == "expired" or run.dry_run):
                stale[each.code.commit][key].append(closed)
    for commit, models in stale.items():
        payer = next(iter(models))
        policy = workspace.policy.narrowed(project.models[payer].is_meant_by)
        connection = warehouse.compile_output(runs[payer].assignment(project.models[payer], policy))
        for key, recoded in _recoded(settings, workspace, connection, commit, models, runs).items():
            runs[key] = replace(runs[key], recoded=[*runs[key].recoded, recoded])
    return runs


def closed_as(period: ClosedPeriod, closes: Mapping[str, SignedClose]) -> Closed:
    return Closed(period.period, period.close, closes[period.close].record.model(period.subject))


def compiled(workspace: Workspace, keys: Collection[str], connection: Connection) -> Project:
    """These models, and all of their ancestors that can be overlaid."""
    nodes = workspace.project.nodes
    above = sorted(workspace.project.ancestors(keys) & nodes.keys())
    return workspace.compile([*keys, *(k for k in above if nodes[k].kind == "seed")], connection)


def _periods_of(model: Model, states: Mapping[str, ModelState]) -> tuple[ClosedPeriod, ...]:
    """A branch that renames a model is known to the ledger only by the table."""
    if (own := states.get(model.unique_id)) and own.in_scope:
        return own.periods
    same_table = (s for s in states.values() if s.model and s.model.relation == str(model.relation))
    return next(
        (state.periods for state in same_table if state.periods), own.periods if own else ()
    )


def _recoded(
    settings: Settings,
    workspace: Workspace,
    connection: Connection,
    commit: str,
    models: Mapping[str, list[Closed]],
    runs: Mapping[str, SandboxRun],
) -> dict[str, Recoded]:
    after, found = compiled(workspace, models, connection), {}
    before = _at(commit, replace(settings, target=workspace.target.name), after, models, connection)
    for key, periods in models.items():
        now, (model, then) = code_of(workspace, key), before[key]
        codes = [then or now, *(each.record.code for each in periods)]
        changed = frozenset(node for code in codes for node, _ in code.items() ^ now.items())
        code = Code(commit=runs[key].commit or "", digest=code_digest(now.values()))
        found[key] = Recoded(periods, code, changed, after, model)
    return found


def _at(
    commit: str,
    settings: Settings,
    after: Project,
    models: Mapping[str, list[Closed]],
    connection: Connection,
) -> dict[str, tuple[tuple[Project, Model] | Inconclusive, dict[str, str]]]:
    """Each model as that commit has it, and its code there."""
    try:
        with open_commit(settings, _holding(commit, settings), commit) as workspace:
            project = workspace.project
            former = {k: _former(project, after.models[k], its[0]) for k, its in models.items()}
            built = compiled(workspace, [model.unique_id for model in former.values()], connection)
            return {k: ((built, m), code_of(workspace, m.unique_id)) for k, m in former.items()}
    except (Inconclusive, InputError) as error:
        why = Inconclusive(getattr(error, "code", Reason.BASE_DOES_NOT_BUILD), str(error))
        return {key: (why, {}) for key in models}


def _holding(commit: str, settings: Settings) -> Repository:
    origin = Origin.of(settings)
    if origin and origin.repository.resolve(commit):
        return origin.repository
    reason = f"Its commit, {commit[:8]}, is not in this clone. Fetch it, or reopen the period."
    raise Inconclusive(Reason.COMMIT_MISSING, reason)


def _former(project: Project, model: Model, closed: Closed) -> Model:
    named = (project.models.get(key) for key in (model.unique_id, closed.record.subject))
    same_table = (each for each in project.models.values() if each.relation == model.relation)
    if found := next(filter(None, (*named, *same_table)), None):
        return found
    raise Inconclusive(Reason.BASE_DOES_NOT_BUILD, f"That commit has no model {model.label}.")
