"""Hashes of the source text that decides a node's table and verdict, and of nothing else.

Every file is split into parts, each with the keys that reach it and the keys that it uses. A node's
inputs are the parts that can be reached from it. Traceability compares the same parts around each
commit.
"""

from collections.abc import Iterable, Sequence

from certification_pipeline.policy import POLICY_FILE, Policy
from certification_pipeline.project import history
from certification_pipeline.project.files import LOCK_FILE
from certification_pipeline.project.fingerprint.inputs import Inputs
from certification_pipeline.project.fingerprint.parts import Part, digest
from certification_pipeline.project.fingerprint.policy_parts import policy_parts
from certification_pipeline.project.fingerprint.reader import Reader
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node

__all__ = ["VERSION", "build_digests", "changed_nodes", "fingerprints", "input_files"]

VERSION = "v2"
"""Changes with the way of hashing, and then every label lapses once."""


def fingerprints(
    project: Project, policy: Policy, models: Sequence[Node] | None = None
) -> dict[str, str]:
    """`<version>:<code>:<policy>` by unique id, for all nodes unless some are named."""
    nodes = list(project.nodes.values()) if models is None else models
    inputs = project.derived(Inputs)
    inputs.require_source(nodes)
    terms = set(policy_parts(policy, project, (n for n in nodes if isinstance(n, Model))))
    graph = inputs.graph(terms)

    def fingerprint(node: Node) -> str:
        parts = graph.reached_from(("verdict", node.unique_id))
        return f"{VERSION}:{_hash(parts - terms)}:{_hash(parts & terms)}"

    return {node.unique_id: fingerprint(node) for node in nodes}


def build_digests(project: Project, keys: Iterable[str]) -> dict[str, str]:
    """Of what decides each node's rows and columns, given the tables that it reads."""
    nodes = [project.nodes[key] for key in keys]
    inputs = project.derived(Inputs)
    inputs.require_source(nodes)
    graph = inputs.graph()
    return {node.unique_id: _hash(graph.reached_from(("build", node.unique_id))) for node in nodes}


def changed_nodes(project: Project, repository: Repository, commit: str) -> set[str]:
    """At least the nodes whose build digest was another at that commit. It does not start dbt."""
    inputs, reader = project.derived(Inputs), Reader(project)
    searched = [repository.prefix + path for path in inputs.places.searched]
    blobs = {
        place: version.blob
        for version in history.versions_at(repository, commit, searched)
        if version.is_file
        and (place := inputs.places.of(history.within(repository.prefix, version.path)))
    }
    contents = history.read_blobs(repository, set(blobs.values()))
    before: dict[Part, str] = {}
    after: dict[Part, str] = {}
    for place in blobs.keys() | inputs.files.keys():
        old = contents[blobs[place]] if place in blobs else None
        new = (inputs.root / place.path).read_bytes() if place in inputs.files else None
        is_installed = old is None and (place.package.is_downloaded or place.path == LOCK_FILE)
        if old != new and not is_installed and place.path != POLICY_FILE:
            before |= dict.fromkeys(() if old is None else reader.parts(place, old), place.path)
            after |= dict.fromkeys(inputs.files.get(place, ()), place.path)
    return set(inputs.graph(before).users("build", inputs.changed_keys(before, after)))


def input_files(project: Project, policy: Policy, models: Sequence[Model]) -> dict[str, list[str]]:
    """By unique id, the files that hold a model's inputs, relative to the dbt project."""
    inputs = project.derived(Inputs)
    terms = set(policy_parts(policy, project, models))
    files = {place.path: parts for place, parts in inputs.files.items()} | {POLICY_FILE: terms}
    graph = inputs.graph(terms)
    reached = {m.unique_id: graph.reached_from(("verdict", m.unique_id)) for m in models}
    return {
        key: sorted(path for path, held in files.items() if held & parts)
        for key, parts in reached.items()
    }


def _hash(parts: Iterable[Part]) -> str:
    return digest(sorted({each.digest or "" for each in parts}))[:32]
