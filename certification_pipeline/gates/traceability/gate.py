"""One pass over history for all models, and each model's result."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.traceability import starts
from certification_pipeline.gates.traceability.edits import Edits
from certification_pipeline.gates.traceability.past import Past
from certification_pipeline.gates.traceability.rule import traced, untraced_commit
from certification_pipeline.gates.traceability.starts import Ranges, Start
from certification_pipeline.gates.traceability.tickets import citations
from certification_pipeline.gates.traceability.watch import Watch
from certification_pipeline.policy import Policy
from certification_pipeline.project import history
from certification_pipeline.project.fingerprint.folders import Place
from certification_pipeline.project.fingerprint.inputs import Inputs
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.history import Commit
from certification_pipeline.project.nodes import Model
from certification_pipeline.report import GateResult, TracedCommit


def check_models(
    project: Project,
    models: Sequence[Model],
    policy: Policy,
    repository: Repository,
    commit: str,
    since: Mapping[str, str | None],
    title: str | None = None,
) -> dict[str, GateResult]:
    """Trace each model from its commit in `since` up to `commit`.

    `since` holds the commit of a model's last certified run, or a pull request's merge base.
    A ticket in `title`, a pull request's, counts for every commit.
    """
    try:
        starts.refuse_shallow(repository)
        found = {
            revision: starts.find_start(repository, commit, revision, policy.traceability.baseline)
            for revision in {since.get(model.unique_id) for model in models}
        }
        start_of = {model.unique_id: found[since.get(model.unique_id)] for model in models}
        beyond = starts.settled_for_all(repository, found.values())
        commits = history.read_commits(repository, commit, beyond)
        cited = citations(commits, policy.traceability, title) if commits else {}
        trails = defaultdict(list)
        if commits:
            inputs = Inputs(project, policy, models)
            for change, places in _changes(repository, commits, inputs, models, start_of):
                record = traced(change, cited.get(change.sha))
                for key, place in places.items():
                    trails[key].append((record, place))
    except Inconclusive as doubt:
        return {model.unique_id: GateResult.judge("traceability", doubt=doubt) for model in models}
    return {key: _result(trails[key], start, policy) for key, start in start_of.items()}


def _changes(
    repository: Repository,
    commits: Sequence[Commit],
    inputs: Inputs,
    models: Sequence[Model],
    start_of: Mapping[str, Start],
) -> Iterator[tuple[Commit, dict[str, Place]]]:
    """Newest first, each commit with the models whose inputs it changed, and in which file."""
    past = Past(repository, commits, inputs)
    first = past.first_commits(commits, models)
    settled: dict[str, Sequence[str]] = {}
    for model in models:
        key = model.unique_id
        if (given := start_of[key].settled) is not None:
            settled[key] = given
        elif key in first:
            settled[key] = first[key].parents
        else:
            settled[key] = (
                [commits[0].sha] if _is_new(model, inputs, repository, commits[0]) else []
            )
    ranges = Ranges(commits, settled)
    commits = list(filter(ranges.any_holds, commits))

    watch = Watch(inputs, models)
    for commit in commits:  # beforehand, as a branch may go on using a name after its rename
        watch.learn(past.renames(commit, name_was_reused=False))
        watch.learn(past.deleted_ephemerals(commit))
    for commit, parts, changed in Edits(repository, inputs, past.place).of(commits):
        watch.learn(past.renames(commit, name_was_reused=True))
        watch.learn(parts)
        places = {
            model.unique_id: changed[key]
            for key in sorted(changed, reverse=True)
            for model in watch.models_using(key)
            if ranges.holds(model.unique_id, commit)
        }
        if places:
            yield commit, places


def _is_new(model: Model, inputs: Inputs, repository: Repository, tip: Commit) -> bool:
    """Whether it is uncommitted, rather than downloaded or added by a merge."""
    package = next(package for package in inputs.settings if package.name == model.package)
    path = posixpath.join(repository.prefix, package.folder, model.path_in_package)
    return package.is_editable and not history.versions_at(
        repository, tip.sha, [posixpath.normpath(path)]
    )


def _result(
    trail: Sequence[tuple[TracedCommit, Place]], start: Start, policy: Policy
) -> GateResult:
    pattern = policy.traceability.ticket_pattern
    return GateResult.judge(
        "traceability",
        [untraced_commit(commit, place, pattern) for commit, place in trail if not commit.tickets],
        notes=(start.note,) if trail else (start.note, "None changed this model's inputs."),
        commits=tuple(commit for commit, _ in trail),
    )
