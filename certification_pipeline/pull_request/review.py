"""Runs the gates on what a pull request changes."""

import os
import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from certification_pipeline.catalogs.opening import is_server
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.sandbox.production.closed_figures import Closed
from certification_pipeline.gates.sandbox.production.closed_periods import retired_while_closed
from certification_pipeline.ledger import LedgerView
from certification_pipeline.ledger.standing import standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline import sql
from certification_pipeline.pipeline.check import Checked, CheckRequest, check_project
from certification_pipeline.pipeline.diff import diff
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.mutate import MutateRequest, mutate
from certification_pipeline.pipeline.periods import recorded_periods
from certification_pipeline.pipeline.reach import certifiable, merge_base
from certification_pipeline.pipeline.successors import renamed
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.git import Repository
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.pull_request.event import PullRequest
from certification_pipeline.pull_request.figures import without_figures
from certification_pipeline.pull_request.terms import Terms
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GATES, GateResult, Report, Result
from certification_pipeline.report.diff import Diff
from certification_pipeline.report.mutation import Mutation
from certification_pipeline.settings import Settings

_WHY_A_REHEARSAL = "Only a run on the policy's branch certifies."


@dataclass(frozen=True)
class ReviewOptions:
    sandbox: bool = False
    sql: Sequence[str] = ()
    """Files and folders of plain SQL, from the top of the repository."""
    dialect: str | None = None
    database: str | None = None
    schema: str | None = None
    figures: bool = True
    """Whether production's amounts and rows may be shown. In a public repository they never are."""
    mutate: bool = False
    fail_under: float | None = None
    """The least score of the changed lines. It turns `mutate` on."""


@dataclass(frozen=True)
class Review:
    report: Report
    """Its paths start from the top of the repository."""
    terms: Terms
    prefix: str
    suspended: Sequence[str] = ()
    """The unique ids of the models whose certificate would not survive the merge."""
    asked_ledger: bool = False
    notes: Sequence[str] = ()
    diff: Diff | None = None
    mutation: Mutation | None = None
    fail_under: float | None = None

    @property
    def exit_code(self) -> int:
        """A failure comes before a doubt. Mutants count only where a least score is set."""
        codes = {self.report.exit_code}
        if self.fail_under is not None:
            codes.add(self.mutation.exit_code(self.fail_under) if self.mutation else 3)
        return min(codes - {0}, default=0)

    @property
    def is_quiet(self) -> bool:
        """Whether there is nothing worth a new comment."""
        moves = self.diff and (self.diff.models or self.diff.weakened)
        return not (self.report.results or self.terms.is_changed or self.suspended or moves)

    def without_figures(self) -> Self:
        return replace(
            self,
            report=Report(results=tuple(map(without_figures, self.report.results))),
            diff=self.diff and self.diff.without_figures(),
            mutation=self.mutation and self.mutation.without_figures(),
        )


def review(
    settings: Settings, pull: PullRequest, options: ReviewOptions, progress: Progress
) -> Review:
    if not (repository := Repository.holding(settings.project_dir)):
        raise InputError(f"{settings.project_dir} is in no git checkout. Run actions/checkout.")
    base = pull.base_in(repository)
    fork_point = merge_base(repository, "HEAD", base)
    terms = Terms.of(repository, base, fork_point)
    found = Review(Report(), terms, repository.prefix)
    if pull.is_fork:
        settings, options, notes = _without_secrets(settings, options)
        found = replace(found, notes=notes)
    with TemporaryDirectory() as folder:
        judging = replace(settings, policy=terms.written_to(Path(folder)))
        if not options.sql or any(repository.read(at, "dbt_project.yml") for at in (base, "HEAD")):
            request = CheckRequest(
                gates=GATES if options.sandbox else (),
                changed_since=base,
                title=pull.title,
                why_a_rehearsal=_WHY_A_REHEARSAL,
            )
            checked = check_project(judging, request, progress)
            found = _with_verdicts(found, judging, checked)
            if options.sandbox:
                found = _with_closed_models_kept(found, judging, checked)
                found = _with_diff(found, judging, base, progress)
            if options.mutate or options.fail_under is not None:
                found = _with_mutation(found, judging, base, options.fail_under, progress)
        if options.sql:
            results = (*found.report.results, *_plain_sql(judging, options, repository, fork_point))
            found = replace(found, report=Report(results=results))
    return found if options.figures and pull.is_private else found.without_figures()


def _without_secrets(
    settings: Settings, options: ReviewOptions
) -> tuple[Settings, ReviewOptions, list[str]]:
    lacking = "A fork's pull request gets no secrets, so"
    notes = [f"{lacking} the sandbox did not run."] if options.sandbox else []
    if options.mutate or options.fail_under is not None:
        notes.append(f"{lacking} its tests were not measured.")
    if is_server(settings.catalog or "") and not os.environ.get("DATAHUB_GMS_TOKEN"):
        notes.append(f"{lacking} DataHub was not asked.")
        settings = replace(settings, catalog=None)
    return settings, replace(options, sandbox=False, mutate=False, fail_under=None), notes


def _with_verdicts(found: Review, settings: Settings, checked: Checked) -> Review:
    results = tuple(_from_the_top(result, found.prefix) for result in checked.report.results)
    after = _once_merged(settings, found.terms) if found.terms.is_changed else checked.after
    suspended = [key for key, old in checked.before.items() if after.get(key) != old]
    held = _holding_a_label(settings, suspended) if suspended else None
    return replace(
        found,
        report=Report(results=results),
        suspended=suspended if held is None else held,
        asked_ledger=held is not None,
    )


def _with_closed_models_kept(found: Review, settings: Settings, checked: Checked) -> Review:
    """Fails each model that has closed periods, if the merge takes it out of the policy."""
    if not (found.terms.is_changed or checked.before.keys() - checked.after.keys()):
        return found
    results = {result.subject: result for result in found.report.results}
    for state, periods in _closed_and_leaving(settings, found.terms, checked.before):
        path = found.prefix + ((state.model and state.model.path) or POLICY_FILE)
        result = results.get(state.subject) or Result(
            subject=state.subject, name=state.name, path=path, verdict="failed", mode="rehearsal"
        )
        gates = {gate.gate: gate for gate in result.gates}
        sandbox = gates.get("sandbox") or GateResult(gate="sandbox", status="failed")
        findings = (*sandbox.findings, *(retired_while_closed(each, path) for each in periods))
        gates["sandbox"] = sandbox.model_copy(update={"status": "failed", "findings": findings})
        update = {"verdict": "failed", "gates": tuple(gates.values())}
        results[state.subject] = result.model_copy(update=update)
    return replace(found, report=Report(results=tuple(results.values())))


def _closed_and_leaving(
    settings: Settings, terms: Terms, before: Collection[str]
) -> list[tuple[ModelState, list[Closed]]]:
    with LedgerView.of(settings) as ledger:
        closed = [s for key, s in ledger.states().items() if key in before and s.closed_periods]
        staying = set()
        if closed and terms.proposed is not None:
            with open_working_tree(replace(settings, policy=None)) as merged:
                staying = {model.unique_id for model in certifiable(merged)}
                staying.update(renamed(settings, merged, ledger).values())
        closes = ledger.closes()
    return [(s, recorded_periods(s, closes)) for s in closed if s.subject not in staying]


def _with_diff(found: Review, settings: Settings, base: str, progress: Progress) -> Review:
    try:
        return replace(found, diff=diff(settings, base, progress=progress))
    except (Inconclusive, InputError) as why:  # it informs, and the verdict stands
        note = f"What it does to the figures is not known. {why}"
        return replace(found, notes=[*found.notes, note])


def _with_mutation(
    found: Review, settings: Settings, base: str, fail_under: float | None, progress: Progress
) -> Review:
    found = replace(found, fail_under=fail_under)
    try:
        request = MutateRequest(changed_since=base)
        return replace(found, mutation=mutate(settings, request, progress))
    except (Inconclusive, InputError) as why:
        return replace(found, notes=[*found.notes, f"Its tests could not be measured. {why}"])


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
    settings: Settings, options: ReviewOptions, repository: Repository, since: str
) -> Sequence[Result]:
    if not options.dialect:
        raise InputError("Plain SQL needs a `dialect`.")
    for path in options.sql:
        if not (repository.root / path).exists():
            raise InputError(f"There is no file or folder {path} in the repository.")
    listed = repository.run(
        *("diff", "--name-only", "-z", "--no-renames", "--diff-filter=d", since, "HEAD"),
        *("--", *options.sql),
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
    checker = sql.open_checker(settings, options.dialect, options.database, options.schema)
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
