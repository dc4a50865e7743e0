"""`certify diff`: the base and the head, built from the same inputs and compared."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.gates.sandbox.production.closed_figures import Closed
from certification_pipeline.ledger import Ledger, LedgerView
from certification_pipeline.pipeline.diff.change import CodeChange, ModelPair
from certification_pipeline.pipeline.diff.outcomes import model_diff
from certification_pipeline.pipeline.diff.warehouse import compare_in_warehouse
from certification_pipeline.pipeline.diff.weakened import weakened
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.periods import closed_periods_of
from certification_pipeline.pipeline.reach import merge_base
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.pipeline.selection import catalog_of
from certification_pipeline.policy import POLICY_FILE, Policy, load_policy
from certification_pipeline.project.checkout import uncommitted_changes
from certification_pipeline.project.fingerprint import changed_nodes
from certification_pipeline.project.layout import BrokenProject
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.reasons import Reason
from certification_pipeline.report.diff import Diff
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse


def diff(
    settings: Settings,
    revision: str,
    selectors: Sequence[str] = (),
    progress: Progress = lambda _: None,
) -> Diff:
    """The working tree, against the commit at which it left `revision`."""
    origin = Origin.of(settings)
    commit = origin.repository.resolve("HEAD") if origin else None
    if not (origin and commit):
        raise InputError("`certify diff` needs a git repository with a commit.")
    fork_point = merge_base(origin.repository, commit, revision)
    progress(f"Reading the project, now and at {fork_point[:8]}")
    with open_working_tree(settings) as head, ExitStack() as stack:
        same_target = replace(settings, target=head.target.name)
        try:
            base = stack.enter_context(open_commit(same_target, origin.repository, fork_point))
        except BrokenProject as why:
            reason = f"The base, {fork_point[:8]}, cannot be read. {why}"
            raise Inconclusive(Reason.BASE_DOES_NOT_BUILD, reason) from why
        unmerged = _unmerged(base, origin, fork_point)
        found = diff_workspaces(settings, base, head, unmerged, selectors, progress)
    is_committed = not uncommitted_changes(origin.repository)
    return found.model_copy(update={"base": fork_point, "head": commit if is_committed else None})


def diff_workspaces(
    settings: Settings,
    base: Workspace,
    head: Workspace,
    unmerged: Collection[str],
    selectors: Sequence[str] = (),
    progress: Progress = lambda _: None,
    opener: OpenWarehouse = open_warehouse,
    ledger: Ledger | None = None,
) -> Diff:
    """It names no commits. `unmerged` are the base's nodes that production was not built from."""
    closed, notes = _closed_periods(settings, base, head)
    change = CodeChange.between(base, head, selectors, unmerged, _former_names(closed, base))
    chosen = change.base_keys if selectors else ()
    weakenings = weakened(change, (_own_policy(base), _own_policy(head)), chosen)

    progress(f"Building and comparing {len(change.pairs)} of its models")
    change, results, receipt = compare_in_warehouse(settings, base, head, change, opener, ledger)

    tracers = [
        PiiTracer(project, side.policy, catalog_of(settings, project, side.policy))
        for side, project in ((base, change.base), (head, change.head))
        if change.pairs
    ]
    models = []
    for pair, result in zip(change.pairs, results, strict=True):
        allowed = head.policy.narrowed(pair.model.is_meant_by).sandbox.sample_columns
        periods = closed.get(pair.model.unique_id, ()) if pair.base else ()
        models.append(model_diff(change, pair, result, allowed, _pii(pair, tracers), periods))
    return Diff(
        base="",
        models=tuple(models),
        weakened=tuple(weakenings),
        bytes_billed=receipt.bytes_billed or None,
        notes=(*receipt.notes, *(notes if models else ())),
    )


def _unmerged(base: Workspace, origin: Origin, commit: str) -> set[str]:
    """The nodes that the base itself has changed, if it is not on the policy's branch."""
    repository, branch = origin.repository, origin.branch()
    for trunk in (f"origin/{branch}", branch):
        if merged := repository.resolve(trunk) and repository.ask("merge-base", trunk, commit):
            return set() if merged == commit else changed_nodes(base.project, repository, merged)
    return set()


def _closed_periods(
    settings: Settings, base: Workspace, head: Workspace
) -> tuple[dict[str, list[Closed]], list[str]]:
    """By a model's unique id on either side. Or a note that says why they are not known."""
    try:
        with LedgerView.of(settings) as ledger:
            before, after = (
                closed_periods_of(side.project.models, settings, side, ledger)
                for side in (base, head)
            )
            return before | after, []
    except (Inconclusive, InputError) as why:
        return {}, [f"No month is marked as closed. {why}"]


def _former_names(closed: Mapping[str, Sequence[Closed]], base: Workspace) -> dict[str, str]:
    return {
        key: name
        for key, periods in closed.items()
        for name in reversed(periods[0].names)
        if name in base.project.models
    }


def _own_policy(workspace: Workspace) -> Policy:
    """The project's own file, also where `--policy` names the one that the diff runs under."""
    path = (workspace.project.root or Path()) / POLICY_FILE
    with suppress(InputError):
        return load_policy(path)
    return workspace.policy


def _pii(pair: ModelPair, tracers: Sequence[PiiTracer]) -> set[str] | None:
    """On either side, so that a branch cannot unmask a column. None if it is not known."""
    sides = zip(tracers, (pair.base, pair.head), strict=True)
    with suppress(Inconclusive):
        return {name for tracer, model in sides if model for name in tracer.columns(model)}
    return None
