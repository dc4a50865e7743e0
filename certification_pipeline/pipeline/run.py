"""`certify run`: every gate, on the record."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from uuid import UUID, uuid4, uuid5

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.identity import current_user
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline import branch, mode
from certification_pipeline.pipeline.gates import History, Progress, Runner
from certification_pipeline.pipeline.sandbox import OpenWarehouse, Sandbox
from certification_pipeline.pipeline.selection import catalog_of, select
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.git import Repository
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.profiles import shell_target
from certification_pipeline.project.workspace import (
    Workspace,
    open_commit,
    open_working_tree,
)
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GATES, GateName, Mode, Report, Result
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse


@dataclass(frozen=True)
class RunRequest:
    models: Sequence[str] = ()
    gates: Collection[GateName] = GATES
    keep_going: bool = False
    dry_run: bool = False
    at_head: bool = False
    """Read the branch's head whatever is checked out, as a deployment does."""
    skip_missing: bool = False
    """Leave out unique ids that the commit no longer has."""
    started_by: str | None = None
    link: str | None = None
    batch: UUID | None = None
    """Decides the run ids, and so the warehouse's job ids: a repeat bills nothing twice."""
    one_at_a_time: bool = False
    """Start a model's sandbox only when its result is asked for."""
    open_warehouse: OpenWarehouse = open_warehouse

    @property
    def rehearsal_reason(self) -> str | None:
        if self.dry_run:
            return "It is a dry run."
        if self.keep_going:
            return "--keep-going lets the sandbox run after a failure."
        return None if set(self.gates) == set(GATES) else "Only some gates were run."


@dataclass(frozen=True)
class Source:
    """What a run reads."""

    workspace: Workspace
    rehearsal_reason: str | None
    repository: Repository | None = None
    commit: str | None = None
    fingerprints: Mapping[str, str] | None = None


def run(settings: Settings, request: RunRequest, progress: Progress = lambda _: None) -> Report:
    return Report(results=tuple(results(settings, request, progress)))


def results(
    settings: Settings, request: RunRequest, progress: Progress
) -> Generator[Result, None, None]:
    """Each model's result, as soon as it is in the ledger."""
    sandbox = (
        Sandbox(request.open_warehouse, request.dry_run) if "sandbox" in request.gates else None
    )
    with Ledger(settings.ledger_url()) as ledger:
        progress("Reading the project")
        with _open(settings, request, ledger, progress) as source:
            if models := _models(source.workspace, request):
                yield from run_models(settings, request, ledger, source, models, sandbox, progress)


def run_models(
    settings: Settings,
    request: RunRequest,
    ledger: Ledger,
    source: Source,
    models: Sequence[Model],
    sandbox: Sandbox | None,
    progress: Progress,
) -> Iterator[Result]:
    workspace, policy = source.workspace, source.workspace.policy
    catalog = catalog_of(settings, workspace.project, policy)
    prints = source.fingerprints or fingerprints(workspace.project, policy, models)
    states = {model.unique_id: ledger.state(model.unique_id) for model in models}
    started_at, started_by = ledger.now(), request.started_by or current_user()
    reasons = {
        model.unique_id: source.rehearsal_reason
        or (None if any(map(model.is_under, policy.applies_to)) else "It is not under applies_to.")
        for model in models
    }
    batch = request.batch or uuid4()
    runs: dict[str, tuple[str, Mode]] = {
        key: (uuid5(batch, key).hex, "rehearsal" if reason else "certification")
        for key, reason in reasons.items()
    }
    for model in [] if request.dry_run else models:
        run_id, run_mode = runs[model.unique_id]
        ledger.start_run(
            model.unique_id,
            run_id=run_id,
            mode=run_mode,
            commit=source.commit,
            fingerprint=prints[model.unique_id],
            policy=policy.narrowed(model.is_meant_by),
            started_by=started_by,
            link=request.link,
        )

    progress(f"Compiling {len(models)} model{'s' * (len(models) != 1)}")
    if sandbox:
        sandbox.commit, sandbox.runs = source.commit, runs
        if policy.daily_byte_budget:
            midnight = started_at.replace(hour=0, minute=0, second=0, microsecond=0)
            sandbox.bytes_left = policy.daily_byte_budget - ledger.bytes_billed_since(midnight)
        project = sandbox.compile(workspace, models)
    else:
        project = workspace.compile(model.unique_id for model in models)
    workspace.dbt.close()  # it may hold a lock on the database

    since = {key: s.last_certified.commit for key, s in states.items() if s.last_certified}
    runner = Runner(
        project,
        policy,
        request.gates,
        catalog=catalog,
        had_catalog={key for key, state in states.items() if state.had_catalog},
        history=History(source.repository, source.commit, since)
        if source.repository and source.commit
        else None,
        sandbox=sandbox,
        keep_going=request.keep_going,
        one_at_a_time=request.one_at_a_time,
    )
    for done, (model, gates) in enumerate(runner.judge(models), start=1):
        run_id, run_mode = runs[model.unique_id]
        result = runner.result(
            model,
            gates,
            run_mode,
            mode_reason=reasons[model.unique_id],
            commit=source.commit,
            fingerprint=prints[model.unique_id],
            run_id=run_id,
            started_by=started_by,
            started_at=started_at,
            finished_at=ledger.now(),
        )
        if not request.dry_run:
            ledger.finish_run(result)
        progress(f"[{done}/{len(models)}] {model.label}: {result.verdict}")
        yield result


def _models(workspace: Workspace, request: RunRequest) -> list[Model]:
    selectors = request.models
    if request.skip_missing:
        selectors = [key for key in selectors if key in workspace.project.models]
        if not selectors:
            return []
    selected = select(workspace.project, workspace.policy, selectors)
    if models := [model for model in selected if not model.is_ephemeral]:
        return models
    raise InputError(
        f"`{selected[0].label}` is ephemeral, so it has no table to certify. "
        "It is tested as part of the models that read it."
    )


@contextmanager
def _open(
    settings: Settings,
    request: RunRequest,
    ledger: Ledger,
    progress: Progress,
) -> Iterator[Source]:
    origin = Origin.of(settings)
    at_head = request.at_head or bool(settings.repo)
    head = None
    reason: str | None = "The project is not in a git repository."
    if origin:
        try:
            head = branch.sight(origin, ledger)
        except Inconclusive as unseen:
            if request.at_head and unseen.code == Reason.REMOTE_UNREACHABLE:
                head = branch.last_sighting(origin, ledger)
            if not head and (settings.repo or (at_head and unseen.code != Reason.NO_BRANCH)):
                raise
            reason = unseen.reason
    if head:
        elsewhere = None if at_head else mode.why_not_the_head(head)
        other_terms = mode.why_not_its_own_terms(settings, head)
        repository = head.origin.repository
        if not (elsewhere or other_terms or request.dry_run or request.keep_going):
            with branch.open_head(settings, head, ledger) as (workspace, prints):
                other_terms = mode.why_not_dbts_target(workspace.target)
                if not other_terms:
                    why = request.rehearsal_reason
                    yield Source(workspace, why, repository, head.commit, prints)
                    return
            settings = replace(settings, target=shell_target())
        reason = elsewhere or other_terms or request.rehearsal_reason
        if not request.dry_run:
            try:
                branch.record_if_new(settings, head, ledger)
            except (Inconclusive, InputError) as error:  # a rehearsal does not depend on it
                progress(f"The head of `{head.branch}` could not be read: {error}")
        if at_head:
            with open_commit(settings, repository, head.commit) as workspace:
                yield Source(workspace, reason, repository, head.commit)
            return
    with open_working_tree(settings) as workspace:
        own = origin.repository if origin else None
        yield Source(workspace, reason, own, own.resolve("HEAD") if own else None)
