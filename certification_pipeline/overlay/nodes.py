"""Which nodes an overlay holds, and in what order."""

from collections.abc import Collection, Iterable
from graphlib import TopologicalSorter

from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node, Relation


def can_build(node: Node) -> bool:
    """A snapshot's rows are its history, and only dbt runs a Python model."""
    if isinstance(node, Model):
        return node.language == "sql" and not node.is_ephemeral
    return node.kind == "seed"


def parents_first(project: Project, keys: Iterable[str]) -> list[Node]:
    """These nodes and all their ancestors."""
    wanted = set(keys)
    known = sorted((wanted | project.ancestors(wanted)) & project.nodes.keys())
    order = TopologicalSorter({key: project.nodes[key].parents for key in known}).static_order()
    return [project.nodes[key] for key in order if key in project.nodes]


def reached_by(project: Project, changed: Collection[str], readers: Iterable[str]) -> set[str]:
    """What must be overlaid for these readers to see the changes, themselves included."""
    wanted = set(readers)
    lineage = parents_first(project, wanted)
    differs: set[str] = set()
    for node in lineage:
        is_touched = node.unique_id in changed or not differs.isdisjoint(node.parents)
        if is_touched and (can_build(node) or _is_transparent(node)):
            differs.add(node.unique_id)
    for node in reversed(lineage):
        if node.unique_id in wanted & differs:
            wanted.update(node.parents)
    return {key for key in wanted & differs if can_build(project.nodes[key])}


def relations_read(project: Project, keys: Iterable[str]) -> set[Relation]:
    """These nodes' own tables, and those that they and their tests read."""
    nodes = [project.nodes[key] for key in keys]
    read = [key for node in nodes for key in (node.unique_id, *node.parents)]
    read += [key for node in nodes for test in node.tests if test.enabled for key in test.parents]
    return {node.relation for node in project.tables_read(read) if node.kind != "function"}


def _is_transparent(node: Node) -> bool:
    """An ephemeral model is part of its readers, and a source may name a table that dbt builds."""
    return node.kind == "source" or (isinstance(node, Model) and node.is_ephemeral)
