"""Which commit retired a model: deleted or disabled it, made it ephemeral, or left it out."""

from collections.abc import Iterator, Mapping

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.traceability import starts
from certification_pipeline.gates.traceability.rules import traced, untraced_commit
from certification_pipeline.gates.traceability.tickets import citations
from certification_pipeline.gates.traceability.timeline import Timeline
from certification_pipeline.policy import Policy
from certification_pipeline.project import history
from certification_pipeline.project.fingerprint.parts import EVERY_BUILD, PACKAGES, Part, link
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.history import Commit
from certification_pipeline.report import GateResult

_Changes = list[tuple[Commit, str]]
"""Commits, newest first, each with the file that it changed."""


def check_retired(
    project: Project,
    paths: Mapping[str, str],
    policy: Policy,
    repository: Repository,
    commit: str,
    since: str,
    title: str | None = None,
) -> dict[str, GateResult]:
    """For models that could be certified at `since` and cannot at `commit`, with their old paths.

    The first of a result's `commits` is the one that retired the model. There is none if that is
    not committed yet.
    """
    terms = policy.traceability
    try:
        starts.refuse_shallow(repository)
        commits = history.read_commits(repository, commit, [since])
        cited = citations(commits, terms, title)
        models = [model for key, model in project.models.items() if key in paths]
        retiring = _retiring_commits(Timeline(repository, commits, project, models), paths)
    except Inconclusive as doubt:
        return {key: GateResult.judge("traceability", doubt=doubt) for key in paths}

    def result(found: _Changes) -> GateResult:
        records = [(traced(each, cited.get(each.sha)), path) for each, path in found]
        untraced = ((record, path) for record, path in records if not record.tickets)
        return GateResult.judge(
            "traceability",
            [untraced_commit(*each, terms, "retired this model") for each in untraced],
            notes=("The model is retired.",),
            commits=tuple(record for record, _ in records),
        )

    return {key: result(found) for key, found in retiring.items()}


def _retiring_commits(timeline: Timeline, paths: Mapping[str, str]) -> dict[str, _Changes]:
    """Only dbt could tell for certain, by parsing each commit.

    So these are the commits that took away a model's file or its place in the policy, and those
    that changed its build inputs and mention a switch. Failing both, as when a var disables it,
    they are all that changed its build inputs.
    """
    graph = timeline.graph(
        link for key, path in paths.items() for link in _links(timeline, key, path)
    )
    likely: dict[str, _Changes] = {key: [] for key in paths}
    possible: dict[str, _Changes] = {key: [] for key in paths}
    for step in timeline.of(timeline.commits):
        graph.add(step.parts)
        changed = step.maybe_changed | step.changed
        removed, rebuilt = graph.users("removed", changed), graph.users("rebuilt", changed)
        if rebuilt and history.changes_line(
            timeline.repository, step.commit.sha, "enabled|ephemeral"
        ):
            removed = rebuilt | removed
        for found, changes in (likely, removed), (possible, rebuilt):
            for key, path in changes.items():
                found[key].append((step.commit, path))
    return {key: likely[key] or possible[key] for key in paths}


def _links(timeline: Timeline, key: str, path: str) -> Iterator[Part]:
    """In place of those from the manifest, which may no longer list the model."""
    _, package, label = key.split(".", 2)
    place = timeline.moves.place(timeline.repository.prefix + path)
    node = (place and place.node) or f"{package}.{label}"
    yield link(("removed", key), ("path", node), ("under policy", key))
    config = [("own config", name) for name in (label, label.partition(".")[0])]
    yield link(
        ("rebuilt", key), ("code", node), *config, EVERY_BUILD, ("folders", "model"), PACKAGES
    )
