"""Which commit first changed a model between two heads of a branch."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from certification_pipeline.gates.traceability import starts
from certification_pipeline.gates.traceability.rules import printable
from certification_pipeline.gates.traceability.timeline import Timeline
from certification_pipeline.project import history
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model


class FirstChange(NamedTuple):
    commit: str
    path: str
    at: datetime
    """When it was committed, by its committer's clock."""


def first_changes(
    project: Project, models: Sequence[Model], repository: Repository, commit: str, since: str
) -> dict[str, FirstChange]:
    """For the models whose inputs a commit after `since` changed, even if another undid it.

    Only commits that were the branch's head count, so a merge stands for all that it brought in.
    """
    starts.refuse_shallow(repository)
    commits = history.read_commits(repository, commit, [since], first_parents=True)
    timeline = Timeline(repository, commits, project, models)
    graph, found = timeline.graph(), {}
    for step in timeline.of(commits):
        graph.add(step.parts)
        # A file that breaks or is mended seems to change all that it holds.
        if not any(kind == "unreadable" for kind, _ in step.changed):
            at = datetime.fromtimestamp(step.commit.timestamp, UTC)
            for key, path in graph.users("verdict", step.changed).items():
                found[key] = FirstChange(step.commit.sha, printable(path), at)
    return {m.unique_id: found[m.unique_id] for m in models if m.unique_id in found}
