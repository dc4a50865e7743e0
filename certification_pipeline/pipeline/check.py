"""`certify check`: the gates that need no warehouse, off the record."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from certification_pipeline.errors import InputError
from certification_pipeline.pipeline.gates import History, Progress, Runner
from certification_pipeline.pipeline.selection import catalog_of, policy_of, select
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.git import Repository
from certification_pipeline.project.layout import BrokenProject
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.report import GateName, Report, Result
from certification_pipeline.settings import Settings

_CATALOG_ONLY: tuple[GateName] = ("catalog",)
_WHY_A_REHEARSAL = "`certify check` does not run the sandbox."


@dataclass(frozen=True)
class CheckRequest:
    models: Sequence[str] = ()
    gates: Collection[GateName] = ()
    """By default static and catalog, and traceability with `changed_since`."""
    manifest: Path | None = None
    changed_since: str | None = None
    title: str | None = None
    """A pull request's, whose ticket counts for all of its commits."""

    @property
    def chosen_gates(self) -> Collection[GateName]:
        traced: tuple[GateName, ...] = ("traceability",) if self.changed_since else ()
        return self.gates or ("static", "catalog", *traced)


@dataclass(frozen=True)
class Checked:
    """With `changed_since`, also the fingerprint of each model that can hold a certificate."""

    report: Report
    before: Mapping[str, str]
    after: Mapping[str, str]


def check(settings: Settings, request: CheckRequest, progress: Progress = lambda _: None) -> Report:
    if request.manifest:
        return _check_manifest(settings, request, request.manifest)
    return check_project(settings, request, progress).report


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
        project, policy = workspace.project, workspace.policy
        models = select(project, policy, request.models)
        prints = fingerprints(project, policy, None if base else models)
        downstream: list[Model] = []
        before: dict[str, str] = {}
        if repository and base:
            progress(f"Reading it at {base[:8]}")
            earlier, before = _fingerprints_at(settings, repository, base)
            changed = {key for key, _ in earlier.items() ^ prints.items()}
            models = [model for model in models if model.unique_id in changed]
            if settings.catalog_source and "catalog" in request.chosen_gates:
                others = project.descendants(changed) - {model.unique_id for model in models}
                downstream = [m for key, m in project.models.items() if key in others]
        progress("Compiling")
        project = workspace.compile(model.unique_id for model in (*models, *downstream))
        since = {model.unique_id: base for model in models}
        runner = Runner(
            project,
            policy,
            request.chosen_gates,
            catalog=catalog_of(settings, project, policy),
            history=History(repository, commit, since, request.title)
            if repository and commit
            else None,
        )
        results = _rehearse(runner, models, commit, prints)
        # A dropped column breaks the models that read it. What else they lack is not this change's.
        below = _rehearse(replace(runner, gates=_CATALOG_ONLY), downstream, commit, prints)
        results += [result for result in below if result.verdict != "passed"]
    return Checked(Report(results=tuple(results)), before, certifiable(workspace, prints))


def certifiable(workspace: Workspace, prints: Mapping[str, str]) -> dict[str, str]:
    models = workspace.project.under(workspace.policy.applies_to)
    keys = (model.unique_id for model in models if not model.is_ephemeral)
    return {key: prints[key] for key in keys if key in prints}


def _check_manifest(settings: Settings, request: CheckRequest, manifest: Path) -> Report:
    if request.changed_since:
        raise InputError("--changed-since compares two commits, so it cannot read a --manifest.")
    policy = policy_of(settings)
    project = load_manifest(manifest, settings.project_dir)
    runner = Runner(project, policy, request.chosen_gates, catalog_of(settings, project, policy))
    return Report(
        results=tuple(_rehearse(runner, select(project, policy, request.models), None, {}))
    )


def _rehearse(
    runner: Runner, models: Sequence[Model], commit: str | None, prints: Mapping[str, str]
) -> list[Result]:
    return [
        runner.result(
            model,
            gates,
            "rehearsal",
            mode_reason=_WHY_A_REHEARSAL,
            commit=commit,
            fingerprint=prints.get(model.unique_id),
        )
        for model, gates in (runner.judge(models) if models else ())
    ]


def merge_base(repository: Repository | None, commit: str | None, revision: str) -> str:
    if not repository or not commit:
        raise InputError("--changed-since needs a git repository with a commit.")
    other = repository.resolve(revision) or repository.resolve(f"origin/{revision}")
    if not other:
        raise InputError(f"git knows no `{revision}`. In CI, fetch that branch and its history.")
    if base := repository.ask("merge-base", other, commit):
        return base
    raise InputError(
        f"`{revision}` and this checkout share no commit. "
        "If the clone is shallow, run `git fetch --unshallow`."
    )


def _fingerprints_at(
    settings: Settings, repository: Repository, commit: str
) -> tuple[dict[str, str], dict[str, str]]:
    """Of every model, and of those that can hold a certificate."""
    try:
        with open_commit(settings, repository, commit) as workspace:
            prints = fingerprints(workspace.project, workspace.policy)
            return prints, certifiable(workspace, prints)
    except BrokenProject:
        return {}, {}
