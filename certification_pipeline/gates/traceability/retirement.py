"""Which commit retired a model: deleted or disabled it, made it ephemeral, or left it out."""

from collections.abc import Iterator, Mapping, Sequence

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.traceability import starts
from certification_pipeline.gates.traceability.edits import Edits
from certification_pipeline.gates.traceability.rules import traced, untraced_commit
from certification_pipeline.gates.traceability.tickets import citations
from certification_pipeline.policy import Policy
from certification_pipeline.project import history
from certification_pipeline.project.files import source_name
from certification_pipeline.project.fingerprint.parts import EVERY_BUILD, PACKAGES, Part, link
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.history import Commit
from certification_pipeline.report import GateResult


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
    terms, results = policy.traceability, {}
    try:
        starts.refuse_shallow(repository)
        commits = history.read_commits(repository, commit, [since])
        cited = citations(commits, terms, title)
        for key, found in _retiring_commits(project, paths, repository, commits):
            records = {traced(each, cited.get(each.sha)): path for each, path in found}
            findings = [
                untraced_commit(record, path, terms, "retired this model")
                for record, path in records.items()
                if not record.tickets
            ]
            results[key] = GateResult.judge(
                "traceability", findings, notes=("The model is retired.",), commits=tuple(records)
            )
    except Inconclusive as doubt:
        return {key: GateResult.judge("traceability", doubt=doubt) for key in paths}
    return results


def _retiring_commits(
    project: Project, paths: Mapping[str, str], repository: Repository, commits: Sequence[Commit]
) -> Iterator[tuple[str, list[tuple[Commit, str]]]]:
    """Only dbt could tell for certain, by parsing each commit. So it is those that took away the
    model's file or its place in the policy, or that changed how it is built and mention a switch.
    Failing those, as when a var disables it, it is all that changed how it is built.
    """
    edits = Edits(
        repository, commits, project, [m for k, m in project.models.items() if k in paths]
    )
    graph = edits.graph(link for key, path in paths.items() for link in _links(key, path))
    changes = []
    for edit in edits.of(commits):
        graph.add(edit.parts)
        changed = edit.maybe_changed | edit.changed
        changes.append(
            (edit.commit, graph.users("removed", changed), graph.users("rebuilt", changed))
        )
    rebuilding = [commit.sha for commit, _, rebuilt in changes if rebuilt]
    switching = history.changing_lines(repository, rebuilding, "enabled|ephemeral")
    for key in paths:
        likely = [
            (commit, removed.get(key) or rebuilt[key])
            for commit, removed, rebuilt in changes
            if key in removed or (key in rebuilt and commit.sha in switching)
        ]
        yield (
            key,
            likely or [(commit, rebuilt[key]) for commit, _, rebuilt in changes if key in rebuilt],
        )


def _links(key: str, path: str) -> Iterator[Part]:
    _, package, label = key.split(".", 2)
    file = source_name(path)
    node = f"{package}.{file.stem if file else label}"
    yield link(("removed", key), ("path", node), ("under policy", key))
    config = [("own config", name) for name in (label, label.partition(".")[0])]
    whole_project = [EVERY_BUILD, ("folders", "model"), PACKAGES]
    yield link(("rebuilt", key), ("code", node), *config, *whole_project)
