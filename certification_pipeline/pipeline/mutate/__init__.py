"""`certify mutate`: plants mistakes in each model, and counts those that its tests notice."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from uuid import uuid4

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.gates.sandbox import SandboxRun
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.events import Scored
from certification_pipeline.pipeline.budget import Budget
from certification_pipeline.pipeline.checkout import Checkout, open_checkout
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.mutate.mutants import changed_lines, with_marks
from certification_pipeline.pipeline.mutate.scoring import Choice, parts_of, score, unscored
from certification_pipeline.pipeline.reach import merge_base
from certification_pipeline.pipeline.request import OpenWarehouse, RunRequest
from certification_pipeline.pipeline.run import rehearsal_reasons
from certification_pipeline.pipeline.sandbox import Job, Sandboxes
from certification_pipeline.pipeline.selection import catalog_of, select_tables
from certification_pipeline.pipeline.warehouse import Refusal, authorise
from certification_pipeline.project.fingerprint import changed_nodes
from certification_pipeline.project.git import Repository
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.workspace import Workspace, open_working_tree
from certification_pipeline.report.mutation import ModelMutation, Mutation
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse


@dataclass(frozen=True)
class MutateRequest:
    models: Sequence[str] = ()
    changed_since: str | None = None
    max_mutants: int = 100
    """For each model."""
    at_head: bool = False
    """Read the branch's head whatever is checked out, as a deployment does."""
    open_warehouse: OpenWarehouse = open_warehouse


def mutate(
    settings: Settings, request: MutateRequest, progress: Progress = lambda _: None
) -> Mutation:
    progress("Reading the project")
    if request.changed_since:
        return _of_changed_lines(settings, request, request.changed_since, progress)
    run = RunRequest(at_head=request.at_head)
    with Ledger.of(settings) as ledger, open_checkout(settings, run, ledger, progress) as checkout:
        workspace = checkout.workspace
        models = select_tables(workspace.project, workspace.policy, request.models)
        if checkout.rehearsal_reason:
            progress(f"No score will be recorded. {checkout.rehearsal_reason}")
        found = _scored(
            settings, request, checkout, ledger, models, Choice(request.max_mutants), progress
        )
        return Mutation(models=tuple(found))


def _of_changed_lines(
    settings: Settings, request: MutateRequest, revision: str, progress: Progress
) -> Mutation:
    if settings.repo:
        raise InputError("--changed-since reads the working tree, so it cannot read a --repo.")
    repository = Repository.holding(settings.project_dir)
    commit = repository.resolve("HEAD") if repository else None
    base = merge_base(repository, commit, revision)
    assert repository
    with (
        Ledger.of(settings) if settings.ledger else nullcontext() as ledger,
        open_working_tree(settings) as workspace,
    ):
        project, earlier = workspace.project, cache(partial(repository.read, base))
        changed = frozenset(changed_nodes(project, repository, base))
        checkout = Checkout(workspace, "Only changed lines.", repository, commit, changed=changed)
        lines = {
            key: changed_lines(project.models[key], project, earlier)
            for key in changed & project.models.keys()
        }
        models = [
            model
            for model in select_tables(project, workspace.policy, request.models)
            if any(lines.get(part.unique_id) for part in parts_of(model, project))
        ]
        choice = Choice(request.max_mutants, lines)
        found = _scored(settings, request, checkout, ledger, models, choice, progress)
        return Mutation(changed_since=base, models=tuple(found) if models else ())


def _scored(
    settings: Settings,
    request: MutateRequest,
    checkout: Checkout,
    ledger: Ledger | None,
    models: Sequence[Model],
    choice: Choice,
    progress: Progress,
) -> Iterator[ModelMutation]:
    workspace, project = checkout.workspace, checkout.workspace.project
    for warning in workspace.warnings:
        progress(warning)
    # As on a branch with the edit, a table that a test reads is rebuilt if the edit reaches it.
    runs = {
        model.unique_id: SandboxRun(
            "rehearsal",
            uuid4().hex,
            datetime.now(UTC),
            checkout.commit,
            changed=checkout.changed | {part.unique_id for part in parts_of(model, project)},
        )
        for model in models
    }
    built = {*runs, *(checkout.changed & project.ancestors(runs))}
    with authorise(workspace, built, request.open_warehouse) as warehouse:
        if isinstance(warehouse, Refusal):
            yield from (unscored(model, warehouse.why) for model in models)
            return
        progress("Compiling")
        sandboxes = Sandboxes.compile(workspace, warehouse, RunRequest(), runs)
        catalog = catalog_of(settings, project, workspace.policy)
        pii = PiiTracer(sandboxes.project, workspace.policy, catalog)
        budget = Budget.of(workspace, warehouse, ledger)
        for number, model in enumerate(models, start=1):
            progress(f"[{number}/{len(models)}] Mutating {model.label}")
            try:
                found = _in_a_session(model, sandboxes.job(model, pii), workspace, budget, choice)
            except Inconclusive as why:
                found = unscored(model, why)
            yield _recorded(found, checkout, warehouse.database, ledger) if ledger else found


def _in_a_session(
    model: Model, job: Job, workspace: Workspace, budget: Budget, choice: Choice
) -> ModelMutation:
    with budget.allowance(job.run.assignment(model, job.policy)) as allowed:
        connection = allowed.warehouse.compile_output(allowed.assignment)
        marked = {
            part.unique_id: workspace.render(part, with_marks(part.raw_sql), connection)
            for part in parts_of(model, job.project)
            if part.unique_id in job.project.compiled
        }
        with allowed.session() as session:
            sandbox = Sandbox(model, job.project, job.policy, job.run, allowed.warehouse, session)
            return score(sandbox, choice, marked, allowed)


def _recorded(
    found: ModelMutation, checkout: Checkout, database: str, ledger: Ledger
) -> ModelMutation:
    """Only where a run would be a certification."""
    key, commit, prints = found.subject, checkout.commit, checkout.fingerprints
    if found.reason or not (commit and prints):
        return found
    if rehearsal_reasons(checkout, {key: ledger.state(key)}, database, ledger)[key]:
        return found
    event = Scored(commit=commit, fingerprint=prints[key], score=found.counts)
    return found.model_copy(update={"recorded": ledger.record_score(key, event)})
