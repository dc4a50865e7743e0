"""`certify check`, and a pull request's review: the gates off the record."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from uuid import uuid4

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.pipeline.gates import (
    DEFAULT_GATES,
    NO_SANDBOX,
    Gates,
    History,
    Progress,
    Runner,
)
from certification_pipeline.pipeline.reach import Reach, certifiable, merge_base, reach_of
from certification_pipeline.pipeline.selection import catalog_of, select, warnings_of
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.report import GateName, GateResult, Report
from certification_pipeline.settings import Settings


@dataclass(frozen=True)
class CheckRequest:
    models: Sequence[str] = ()
    gates: Collection[GateName] = ()
    """By default static and catalog, and traceability with `changed_since`."""
    changed_since: str | None = None
    title: str | None = None
    """A pull request's, whose ticket counts for all of its commits."""
    why_a_rehearsal: str = NO_SANDBOX

    @property
    def chosen_gates(self) -> Collection[GateName]:
        traced: tuple[GateName, ...] = ("traceability",) if self.changed_since else ()
        return self.gates or (*DEFAULT_GATES, *traced)


@dataclass(frozen=True)
class Checked:
    """With `changed_since`, also the fingerprint of each model that can hold a certificate."""

    report: Report
    before: Mapping[str, str]
    after: Mapping[str, str]


def check_project(settings: Settings, request: CheckRequest, progress: Progress) -> Checked:
    origin = Origin.of(settings)
    repository = origin.repository if origin else None
    commit: str | None
    if origin and settings.repo:
        branch = origin.branch()
        commit = origin.head(branch)
        origin.fetch(branch, commit)
        opening = open_commit(settings, origin.repository, commit)
    else:
        commit = repository.resolve("HEAD") if repository else None
        opening = open_working_tree(settings)
    base = merge_base(repository, commit, request.changed_since) if request.changed_since else None

    progress("Reading the project")
    with opening as workspace:
        project, policy, gates = workspace.project, workspace.policy, request.chosen_gates
        for warning in warnings_of(workspace):
            progress(warning)
        if repository and base:
            progress(f"Reading it at {base[:8]}")
            prints = fingerprints(project, policy)
            reach = reach_of(settings, workspace, request.models, prints, repository, base)
            if not reach.retired:
                select(project, policy, request.models)  # refuses a policy that covers nothing
        else:
            reach = Reach(select(project, policy, request.models))
            prints = fingerprints(project, policy, reach.changed)
        history = None
        if repository and commit and "traceability" in gates:
            certified = {} if base else _certified_commits(settings)
            history = History(repository, commit, certified, base, request.title)
        catalog = catalog_of(settings, project, policy)
        runner = Runner(project, policy, gates, catalog, history=history, settings=settings)

        progress("Compiling")
        judge = _with_the_sandbox if "sandbox" in gates else _without_the_sandbox
        runner, judged = judge(runner, workspace, reach)
        about = {"mode_reason": request.why_a_rehearsal, "commit": commit}
        results = [
            runner.result(
                model, found, "rehearsal", fingerprint=prints.get(model.unique_id), **about
            ).without_digests()
            for model, found in judged
        ]
        results += (
            runner.result(m, found, "rehearsal", retired=True, **about)
            for m, found in _retired(runner, reach)
        )
    after = {
        m.unique_id: prints[m.unique_id] for m in certifiable(workspace) if m.unique_id in prints
    }
    return Checked(Report(results=tuple(results)), reach.before, after)


_Judged = list[tuple[Model, Gates]]


def _without_the_sandbox(
    runner: Runner, workspace: Workspace, reach: Reach
) -> tuple[Runner, _Judged]:
    beyond = reach.beyond if "catalog" in runner.gates else ()
    keys = [model.unique_id for model in (*reach.changed, *reach.below, *beyond)]
    runner = replace(runner, project=workspace.compile(keys))
    return runner, _worth_showing(runner, reach, _free_gates(runner, reach))


def _with_the_sandbox(runner: Runner, workspace: Workspace, reach: Reach) -> tuple[Runner, _Judged]:
    from certification_pipeline.gates.sandbox import SandboxRun
    from certification_pipeline.ledger import Ledger, LedgerView
    from certification_pipeline.pipeline.periods import with_closed_periods
    from certification_pipeline.pipeline.request import RunRequest
    from certification_pipeline.pipeline.sandbox import Sandboxes
    from certification_pipeline.pipeline.warehouse import authorise

    commit, now = runner.history.commit if runner.history else None, datetime.now(UTC)
    runs = {
        model.unique_id: SandboxRun("rehearsal", uuid4().hex, now, commit, changed=reach.rebuilt)
        for model in (*reach.changed, *reach.below)
        if not model.is_ephemeral
    }
    if not runs:
        return _without_the_sandbox(runner, workspace, reach)
    others = [model.unique_id for model in (*reach.changed, *reach.below, *reach.beyond)]
    budget = Ledger.of(runner.settings) if runner.settings.ledger else nullcontext()
    with (
        authorise(
            workspace, {*runs, *(reach.rebuilt & runner.project.ancestors(runs))}
        ) as warehouse,
        budget as ledger,
    ):
        with LedgerView.of(runner.settings) as view:
            runs = with_closed_periods(runs, runner.settings, workspace, warehouse, view)
        sandboxes = Sandboxes.compile(
            workspace, warehouse, RunRequest(before_merge=True), runs, others
        )
        runner = replace(runner, project=sandboxes.project)
        free = _free_gates(runner, reach)
        judged = [
            *sandboxes.after(runner, [pair for pair in free if pair[0].unique_id in runs], ledger)
        ]
    judged += (pair for pair in free if pair[0].unique_id not in runs)
    return runner, _worth_showing(runner, reach, judged)


def _free_gates(runner: Runner, reach: Reach) -> _Judged:
    """A descendant skips the static gate: what it lacks there is not this change's fault."""
    below = replace(runner, gates=[gate for gate in runner.gates if gate != "static"])
    return [*runner.judge(reach.changed), *below.judge(reach.below)]


def _worth_showing(runner: Runner, reach: Reach, judged: _Judged) -> _Judged:
    """Less the descendants that no gate looked at, and with the other models that it breaks."""
    own = {model.unique_id for model in reach.changed}
    beyond = replace(runner, gates=[g for g in runner.gates if g == "catalog"]).judge(reach.beyond)
    return [
        *(p for p in judged if p[0].unique_id in own or any(g.status != "skipped" for g in p[1])),
        *(pair for pair in beyond if any(gate.status == "failed" for gate in pair[1])),
    ]


def _retired(runner: Runner, reach: Reach) -> Iterator[tuple[Model, Gates]]:
    if not (reach.retired and (history := runner.history) and history.base):
        return
    from certification_pipeline.gates.traceability import check_retired

    paths = {model.unique_id: model.path for model in reach.retired}
    about = (runner.policy, history.repository, history.commit, history.base, history.title)
    traced = runner.guarded("traceability", check_retired, runner.project, paths, *about)
    for model in reach.retired:
        yield model, (traced if isinstance(traced, GateResult) else traced[model.unique_id],)


def _certified_commits(settings: Settings) -> dict[str, str | None]:
    """Where tracing starts, if there is a ledger to ask."""
    from certification_pipeline.ledger import LedgerView

    with suppress(Inconclusive, InputError), LedgerView.of(settings) as ledger:
        labels = {key: state.label.last_certified for key, state in ledger.states().items()}
        return {key: run.commit for key, run in labels.items() if run}
    return {}
