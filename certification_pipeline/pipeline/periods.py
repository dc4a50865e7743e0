"""Gives each sandbox its model's closed periods, and the code that closed them if that differs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.sandbox import SandboxRun
from certification_pipeline.gates.sandbox.production.closed_figures import Closed, Recoded
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline.past import code_of
from certification_pipeline.pipeline.successors import renamed
from certification_pipeline.pipeline.warehouse import Refusal
from certification_pipeline.project.dbt import Connection
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace, open_commit
from certification_pipeline.reasons import Reason
from certification_pipeline.report.periods import Code, code_digest
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses.base import Warehouse

_Group = tuple[str, str]
"""The model that is checked, and the one in whose name the periods are closed."""


def with_closed_periods(
    runs: Mapping[str, SandboxRun],
    settings: Settings,
    workspace: Workspace,
    warehouse: Warehouse | Refusal,
    ledger: Ledger,
) -> dict[str, SandboxRun]:
    runs = dict(runs)
    if isinstance(warehouse, Refusal):
        return runs
    to_rebuild: dict[str, dict[_Group, list[Closed]]] = defaultdict(lambda: defaultdict(list))
    for key, periods in closed_periods_of(runs, settings, workspace, ledger).items():
        runs[key] = replace(runs[key], closed=periods)
        code = code_digest(code_of(workspace, key).values())
        for closed in [] if runs[key].dry_run else periods:
            cleared = closed.cleared
            if cleared and code not in (cleared.digest, closed.record.code_digest):
                to_rebuild[cleared.commit][key, closed.names[0]].append(closed)
    for commit, groups in to_rebuild.items():
        payer, _ = next(iter(groups))
        model, run = workspace.project.models[payer], runs[payer]
        policy = workspace.policy.narrowed(model.is_meant_by)
        connection = warehouse.compile_output(run.assignment(model, policy))
        for key, recoded in _recoded(settings, workspace, connection, commit, groups, run):
            runs[key] = replace(runs[key], recoded=[*runs[key].recoded, recoded])
    return runs


def closed_periods_of(
    keys: Collection[str], settings: Settings, workspace: Workspace, ledger: Ledger
) -> dict[str, list[Closed]]:
    """For those that have any: their own, their former name's, and those closed on their table."""
    if not ledger.closes():
        return {}
    states, closes = ledger.states(), ledger.closes()
    former = renamed(settings, workspace, ledger)
    by_model, by_table = defaultdict(list), defaultdict(list)
    for state in states.values():
        for closed in recorded_periods(state, closes):
            by_model[state.subject].append(closed)
            by_table[Relation(*closed.record.relation)].append(closed)
    found = {}
    for key in keys:
        own = [*by_model[key], *by_model[former.get(key, "")]]
        found[key] = list(dict.fromkeys([*own, *by_table[workspace.project.models[key].relation]]))
    return {key: periods for key, periods in found.items() if periods}


def recorded_periods(state: ModelState, closes: Mapping[str, SignedClose]) -> list[Closed]:
    """Those that are not reopened, each with its record."""
    names = (state.subject, *(former.subject for former in reversed(state.formerly)))
    return [
        Closed(
            each.period,
            each.close,
            closes[each.close].record.model(each.subject),
            names,
            None if each.state == "expired" else each.code,
        )
        for each in state.closed_periods
    ]


def compile_with_ancestors(
    workspace: Workspace, keys: Collection[str], connection: Connection
) -> Project:
    """These models, and all of their ancestors that can be overlaid."""
    nodes = workspace.project.nodes
    above = sorted(workspace.project.ancestors(keys) & nodes.keys())
    return workspace.compile([*keys, *(k for k in above if nodes[k].kind == "seed")], connection)


def _recoded(
    settings: Settings,
    workspace: Workspace,
    connection: Connection,
    commit: str,
    groups: Mapping[_Group, list[Closed]],
    run: SandboxRun,
) -> Iterator[tuple[str, Recoded]]:
    """Each model's periods, with its code compiled as it is now and as it was at that commit."""
    after = compile_with_ancestors(workspace, [key for key, _ in groups], connection)
    before: Mapping[_Group, tuple[Project, Model] | Inconclusive]
    settings = replace(settings, target=workspace.target.name)
    try:
        with open_commit(settings, _repository_with(commit, settings), commit) as earlier:
            former = {group: _former(earlier.project, its[0]) for group, its in groups.items()}
            keys = [model.unique_id for model in former.values()]
            project = compile_with_ancestors(earlier, keys, connection)
            before = {group: (project, model) for group, model in former.items()}
            codes = {group: code_of(earlier, model.unique_id) for group, model in former.items()}
    except (Inconclusive, InputError) as error:
        why = Inconclusive(getattr(error, "code", Reason.BASE_DOES_NOT_BUILD), str(error))
        before, codes = dict.fromkeys(groups, why), {}
    for group, periods in groups.items():
        key, _ = group
        now = code_of(workspace, key)
        older = [codes.get(group, now), *(each.record.code for each in periods)]
        changed = frozenset(node for code in older for node, _ in code.items() ^ now.items())
        code = Code(commit=run.commit or "", digest=code_digest(now.values()))
        yield key, Recoded(periods, code, changed, after, before[group])


def _repository_with(commit: str, settings: Settings) -> Repository:
    origin = Origin.of(settings)
    if origin and origin.repository.resolve(commit):
        return origin.repository
    reason = f"Its commit, {commit[:8]}, is not in this clone. Fetch it, or reopen the period."
    raise Inconclusive(Reason.COMMIT_MISSING, reason)


def _former(project: Project, closed: Closed) -> Model:
    """At the closing commit, a later name of the model may have been another model's."""
    is_the_closing_code = closed.cleared and closed.cleared.digest == closed.record.code_digest
    for key in [closed.record.subject] if is_the_closing_code else closed.names:
        if key in project.models:
            return project.models[key]
    reason = f"That commit has no model {closed.record.name}."
    raise Inconclusive(Reason.BASE_DOES_NOT_BUILD, reason)
