"""`certify run`: every gate, on the record.

A run hands values forward: checkout, authorised warehouse, mode, compiled project, results, events.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from importlib.metadata import version
from uuid import uuid4, uuid5

from certification_pipeline import logs
from certification_pipeline.gates.sandbox import SandboxRun
from certification_pipeline.identity import current_user
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline.checkout import Checkout, open_checkout
from certification_pipeline.pipeline.gates import History, Progress, Runner
from certification_pipeline.pipeline.mode import why_not_production
from certification_pipeline.pipeline.past import with_their_past
from certification_pipeline.pipeline.periods import with_closed_periods
from certification_pipeline.pipeline.request import RunRequest
from certification_pipeline.pipeline.sandbox import Sandboxes
from certification_pipeline.pipeline.selection import catalog_of, select_tables, warnings_of
from certification_pipeline.pipeline.warehouse import authorise
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.report import Mode, Report, Result
from certification_pipeline.report.results import Hold
from certification_pipeline.settings import Settings
from certification_pipeline.words import counted

__all__ = ["RunRequest", "results", "run", "run_models"]


def run(settings: Settings, request: RunRequest, progress: Progress = lambda _: None) -> Report:
    return Report(results=tuple(results(settings, request, progress)))


def results(
    settings: Settings, request: RunRequest, progress: Progress
) -> Generator[Result, None, None]:
    """Each model's result, as soon as it is in the ledger."""
    with Ledger.of(settings) as ledger:
        progress("Reading the project")
        with open_checkout(settings, request, ledger, progress) as checkout:
            for warning in warnings_of(checkout.workspace):
                progress(warning)
            if models := tables_named(checkout.workspace, request):
                yield from run_models(settings, request, ledger, checkout, models, progress)


def run_models(
    settings: Settings,
    request: RunRequest,
    ledger: Ledger,
    checkout: Checkout,
    models: Sequence[Model],
    progress: Progress,
) -> Iterator[Result]:
    workspace, policy = checkout.workspace, checkout.workspace.policy
    keys = [model.unique_id for model in models]
    catalog = catalog_of(settings, workspace.project, policy)
    prints = checkout.fingerprints or fingerprints(workspace.project, policy, models)
    states = {key: ledger.state(key) for key in keys}
    started_at, started_by = ledger.now(), request.started_by or current_user()
    batch = request.batch or uuid4()

    built = {*keys, *(checkout.changed & workspace.project.ancestors(keys))}
    opening = (
        authorise(workspace, built, request.open_warehouse)
        if "sandbox" in request.gates
        else nullcontext()
    )
    with opening as warehouse:
        database = warehouse.database if warehouse else None
        reasons = rehearsal_reasons(checkout, states, database, ledger)
        modes: dict[str, Mode] = {k: "rehearsal" if reasons[k] else "certification" for k in keys}
        run_ids = {key: uuid5(batch, key).hex for key in keys}
        for model in [] if request.dry_run else models:
            ledger.start_run(
                model.unique_id,
                run_id=run_ids[model.unique_id],
                mode=modes[model.unique_id],
                commit=checkout.commit,
                fingerprint=prints[model.unique_id],
                policy=policy.narrowed(model.is_meant_by),
                started_by=started_by,
                link=request.link,
            )

        progress(f"Compiling {counted(len(models), 'model')}")
        sandboxes = None
        if warehouse:
            runs = {
                key: SandboxRun(
                    modes[key],
                    run_ids[key],
                    datetime.now(UTC),
                    checkout.commit,
                    request.dry_run,
                    changed=checkout.changed,
                )
                for key in keys
            }
            runs = with_their_past(runs, workspace, ledger)
            runs = with_closed_periods(runs, settings, workspace, warehouse, ledger)
            sandboxes = Sandboxes.compile(workspace, warehouse, request, runs)
        project = sandboxes.project if sandboxes else workspace.compile(keys)

        certified = {
            k: s.label.last_certified.commit for k, s in states.items() if s.label.last_certified
        }
        repository, commit = checkout.repository, checkout.commit
        runner = Runner(
            project,
            policy,
            request.gates,
            catalog,
            had_catalog={key for key, state in states.items() if state.label.had_catalog},
            history=History(repository, commit, certified) if repository and commit else None,
            settings=settings,
        )
        free = runner.judge(models)
        judged = sandboxes.after(runner, free, ledger) if sandboxes else free

        for done, (model, gates) in enumerate(judged, start=1):
            key = model.unique_id
            result = runner.result(
                model,
                gates,
                modes[key],
                mode_reason=reasons[key],
                commit=commit,
                fingerprint=prints[key],
                database=database,
                compiled_sql=project.mask(project.compiled.get(key, "")) or None,
                versions=versions_of(workspace),
                run_id=run_ids[key],
                started_by=started_by,
                started_at=started_at,
                finished_at=ledger.now(),
            )
            if not request.dry_run:
                with logs.step(f"Record {model.label}"):
                    ledger.finish_run(result.without_digests() if reasons[key] else result)
            held = ledger.state(key).label.hold
            progress(
                f"[{done}/{len(models)}] {model.label}: {result.verdict}{' (on hold)' * bool(held)}"
            )
            hold = held and Hold(by=held.by, reason=held.reason)
            yield result.without_digests().model_copy(update={"hold": hold})


def tables_named(workspace: Workspace, request: RunRequest) -> list[Model]:
    selectors = request.models
    if request.skip_missing:
        selectors = [key for key in selectors if key in workspace.project.models]
        if not selectors:
            return []
    return select_tables(workspace.project, workspace.policy, selectors)


def rehearsal_reasons(
    checkout: Checkout, states: Mapping[str, ModelState], database: str | None, ledger: Ledger
) -> dict[str, str | None]:
    if checkout.rehearsal_reason:
        return dict.fromkeys(states, checkout.rehearsal_reason)
    workspace = checkout.workspace
    # A new model has no past of its own, and the rest of the project shows where production is.
    others = (
        [] if all(s.label.last_certified for s in states.values()) else ledger.states().values()
    )
    certified = filter(None, (state.label.last_certified for state in others))
    latest = max(certified, key=lambda run: run.started_at, default=None)
    latest = latest and latest.model_copy(update={"relation": None})
    reasons = {}
    for key, state in states.items():
        model = workspace.project.models[key]
        reasons[key] = (
            why_not_production(model, workspace, database, state.label.last_certified or latest)
            if model.is_in_scope(workspace.policy.applies_to)
            else "It is not under applies_to."
        )
    return reasons


def versions_of(workspace: Workspace) -> dict[str, str]:
    return {
        "certification-pipeline": version("certification-pipeline"),
        "dbt-core": workspace.versions.dbt,
        f"dbt-{workspace.project.adapter}": workspace.versions.adapter,
    }
