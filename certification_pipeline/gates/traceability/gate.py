"""One pass over history for all models, and each model's result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.traceability import starts
from certification_pipeline.gates.traceability.rules import (
    traced,
    untraced_commit,
    untraced_upstream,
)
from certification_pipeline.gates.traceability.starts import Ranges, Start
from certification_pipeline.gates.traceability.tickets import citations
from certification_pipeline.gates.traceability.timeline import Timeline
from certification_pipeline.policy import POLICY_FILE, Policy
from certification_pipeline.policy.traceability import TraceabilityPolicy
from certification_pipeline.project import history
from certification_pipeline.project.fingerprint.parts import link
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.report import GateResult, TracedCommit


class _Change(NamedTuple):
    commit: TracedCommit
    path: str
    is_upstream: bool


def check_models(
    project: Project,
    models: Sequence[Model],
    policy: Policy,
    repository: Repository,
    commit: str,
    since: Mapping[str, str | None],
    title: str | None = None,
    base: str | None = None,
) -> dict[str, GateResult]:
    """Trace each model up to `commit`.

    `since` holds the commit of each model's last certified run. A pull request is traced from its
    merge `base` instead, and a ticket in its `title` counts for every commit.
    """
    terms = policy.traceability
    certified_at = since if terms.since == "last_certification" else {}
    revisions = {model.unique_id: base or certified_at.get(model.unique_id) for model in models}
    changes: dict[str, list[_Change]] = {}
    try:
        starts.refuse_shallow(repository)
        found = {
            revision: starts.find_start(repository, commit, revision, terms.baseline)
            for revision in set(revisions.values())
        }
        start_of = {key: found[revision] for key, revision in revisions.items()}
        beyond = starts.exempt_for_all(repository, found.values())
        if commits := history.read_commits(repository, commit, beyond):
            timeline = Timeline(repository, commits, project, models)
            changes = _changes(timeline, _ranges(timeline, models, start_of), terms, title)
    except Inconclusive as doubt:
        return {key: GateResult.judge("traceability", doubt=doubt) for key in revisions}
    return {key: _result(changes.get(key, ()), start, terms) for key, start in start_of.items()}


def _ranges(timeline: Timeline, models: Sequence[Model], start_of: Mapping[str, Start]) -> Ranges:
    first, tip = timeline.moves.first_commits(models), timeline.commits[0].sha
    packages = {package.name: package for package in timeline.inputs.settings}

    def exempt(model: Model) -> Sequence[str]:
        if (given := start_of[model.unique_id].exempt) is not None:
            return given
        if model.unique_id in first:
            return first[model.unique_id].parents
        # No commit added it, so it is uncommitted, unless it was downloaded or added by a merge.
        package = packages[model.package]
        path = timeline.repository.prefix + package.path_of(model.path_in_package)
        is_committed = package.is_downloaded or history.versions_at(
            timeline.repository, tip, [path]
        )
        return [] if is_committed else [tip]

    return Ranges(timeline.commits, {model.unique_id: exempt(model) for model in models})


def _changes(
    timeline: Timeline, ranges: Ranges, terms: TraceabilityPolicy, title: str | None
) -> dict[str, list[_Change]]:
    """For each model, the commits in its range that changed it or an ancestor, newest first."""
    cited = citations(timeline.commits, terms, title)
    parents = [
        link(("build", key), *(("build", parent) for parent in node.parents))
        for key, node in timeline.inputs.project.nodes.items()
    ]
    own, with_ancestors = (
        timeline.graph(),
        timeline.graph([*parents, *timeline.moves.deleted_parents()]),
    )
    changes = defaultdict(list)
    for step in timeline.of(list(filter(ranges.any_holds, timeline.commits))):
        own.add(step.parts)
        with_ancestors.add(step.parts)
        changed = step.maybe_changed | step.changed
        direct = own.users("verdict", changed)
        # The policy's vars are for our own compiling, and build no ancestor.
        built = {key: path for key, path in changed.items() if path != POLICY_FILE}
        upstream = with_ancestors.users("build", built) if terms.upstream != "off" else {}
        record = traced(step.commit, cited.get(step.commit.sha))
        for key, path in (upstream | direct).items():
            if ranges.holds(key, step.commit):
                changes[key].append(_Change(record, path, is_upstream=key not in direct))
    return changes


def _result(changes: Sequence[_Change], start: Start, terms: TraceabilityPolicy) -> GateResult:
    return GateResult.judge(
        "traceability",
        [
            (untraced_upstream if is_upstream else untraced_commit)(commit, path, terms)
            for commit, path, is_upstream in changes
            if not commit.tickets
        ],
        notes=(start.note if changes else f"{start.note} No commit changed this model.",),
        commits=tuple(change.commit for change in changes),
        rules_off=("untraced_upstream",) if terms.upstream == "off" else None,
    )
