"""Runs the gates on what a pull request changes."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from certification_pipeline.catalogs.opening import is_server
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import LedgerView
from certification_pipeline.ledger.standing import standing
from certification_pipeline.pipeline import sql
from certification_pipeline.pipeline.check import CheckRequest, check_project
from certification_pipeline.pipeline.diff import diff
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.reach import certifiable, merge_base
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.git import Repository
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.pull_request.event import PullRequest
from certification_pipeline.pull_request.figures import without_figures
from certification_pipeline.pull_request.terms import Terms
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GATES, GateResult, Report, Result
from certification_pipeline.report.diff import Diff
from certification_pipeline.settings import Settings

_WHY_A_REHEARSAL = "Only a run on the policy's branch certifies."


@dataclass(frozen=True)
class Scope:
    sandbox: bool = False
    sql: Sequence[str] = ()
    """Files and folders of plain SQL, from the top of the repository."""
    dialect: str | None = None
    database: str | None = None
    schema: str | None = None
    figures: bool = True
    """Whether production's amounts and rows may be shown. In a public repository they never are."""


@dataclass(frozen=True)
class Review:
    report: Report
    """Its paths start from the top of the repository."""
    terms: Terms
    prefix: str
    suspended: Sequence[str]
    """The unique ids of the models whose certificate would not survive the merge."""
    asked_ledger: bool
    notes: Sequence[str]
    diff: Diff | None = None


def review(settings: Settings, pull: PullRequest, scope: Scope, progress: Progress) -> Review:
    if not (repository := Repository.holding(settings.project_dir)):
        raise InputError(f"{settings.project_dir} is in no git checkout. Run actions/checkout.")
    base = pull.base_in(repository)
    fork_point = merge_base(repository, "HEAD", base)
    terms = Terms.of(repository, base, fork_point)
    notes: list[str] = []
    if pull.is_fork:
        settings, scope, notes = _without_secrets(settings, scope)
    results: list[Result] = []
    suspended: list[str] = []
    moves = None
    with TemporaryDirectory() as folder:
        judging = replace(settings, policy=terms.written_to(Path(folder)))
        if not scope.sql or any(repository.read(at, "dbt_project.yml") for at in (base, "HEAD")):
            request = CheckRequest(
                gates=GATES if scope.sandbox else (),
                changed_since=base,
                title=pull.title,
                why_a_rehearsal=_WHY_A_REHEARSAL,
            )
            checked = check_project(judging, request, progress)
            models = checked.report.results
            if scope.sandbox:
                try:
                    moves = diff(judging, base, progress=progress)
                except (Inconclusive, InputError) as why:  # it informs, and the verdict stands
                    notes.append(f"What it does to the figures is not known. {why}")
                if not (scope.figures and pull.is_private):
                    models = tuple(map(without_figures, models))
                    moves = moves and moves.without_figures()
            results += (_from_the_top(result, repository.prefix) for result in models)
            after = _once_merged(settings, terms) if terms.is_changed else checked.after
            suspended = [key for key, old in checked.before.items() if after.get(key) != old]
        if scope.sql:
            results += _plain_sql(judging, scope, repository, fork_point)
    held = _holding_a_label(settings, suspended) if suspended else None
    return Review(
        Report(results=tuple(results)),
        terms,
        repository.prefix,
        suspended if held is None else held,
        held is not None,
        notes,
        moves,
    )


def _without_secrets(settings: Settings, scope: Scope) -> tuple[Settings, Scope, list[str]]:
    lacking = "A fork's pull request gets no secrets, so"
    notes = [f"{lacking} the sandbox did not run."] if scope.sandbox else []
    if is_server(settings.catalog or "") and not os.environ.get("DATAHUB_GMS_TOKEN"):
        notes.append(f"{lacking} DataHub was not asked.")
        settings = replace(settings, catalog=None)
    return settings, replace(scope, sandbox=False), notes


def _once_merged(settings: Settings, terms: Terms) -> Mapping[str, str]:
    if terms.proposed is None:
        return {}
    with open_working_tree(replace(settings, policy=None)) as workspace:
        return fingerprints(workspace.project, workspace.policy, certifiable(workspace))


def _holding_a_label(settings: Settings, subjects: Sequence[str]) -> list[str] | None:
    """None where there is no ledger to ask."""
    if not settings.ledger:
        return None
    try:
        with LedgerView.of(settings) as ledger:
            return [key for key in subjects if standing(ledger.state(key), ledger.now()).certified]
    except (Inconclusive, InputError):
        return None


def _plain_sql(
    settings: Settings, scope: Scope, repository: Repository, since: str
) -> Sequence[Result]:
    if not scope.dialect:
        raise InputError("Plain SQL needs a `dialect`.")
    for path in scope.sql:
        if not (repository.root / path).exists():
            raise InputError(f"There is no file or folder {path} in the repository.")
    listed = repository.run(
        *("diff", "--name-only", "-z", "--no-renames", "--diff-filter=d", since, "HEAD"),
        *("--", *scope.sql),
    )
    paths = [name for name in os.fsdecode(listed).split("\0") if name.lower().endswith(".sql")]
    if not paths:
        return ()
    if not settings.catalog_source:
        doubt = Inconclusive(
            Reason.CATALOG_REQUIRED, "Plain SQL is checked only against a catalog."
        )
        gates = (GateResult.judge("catalog", doubt=doubt),)
        return [
            Result(subject=path, path=path, verdict="inconclusive", mode="rehearsal", gates=gates)
            for path in paths
        ]
    checker = sql.open_checker(settings, scope.dialect, scope.database, scope.schema)
    texts = {path: sql.read_sql(repository.root / path) for path in paths}
    checked = sql.check_texts(checker, texts).report
    return [_from_the_top(result, "") for result in checked.results]


def _from_the_top(result: Result, prefix: str) -> Result:
    def moved(path: str | None) -> dict[str, str | None]:
        return {"path": path and posixpath.normpath(prefix + path)}

    gates = tuple(
        gate.model_copy(
            update={"findings": tuple(f.model_copy(update=moved(f.path)) for f in gate.findings)}
        )
        for gate in result.gates
    )
    return result.model_copy(update=moved(result.path) | {"gates": gates})
