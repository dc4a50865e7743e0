"""Whether production has caught up with the code that a model reads."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.context import Fields, Sandbox, moved_column
from certification_pipeline.gates.sandbox.evidence import Waiting
from certification_pipeline.overlay import DoesNotBuild, Overlay, can_build
from certification_pipeline.overlay.nodes import parents_first
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Node
from certification_pipeline.warehouses.base import QueryError, Session, by_name
from certification_pipeline.words import listed


def missing_parents(project: Project, readers: Iterable[str], session: Session) -> set[str]:
    """What these nodes read and production lacks, and what it would take to build that."""
    missing: set[str] = set()
    asked: set[str] = set()
    pending = [project.nodes[key] for key in readers]
    while pending:
        node = pending.pop()
        tested = [key for test in node.tests if test.enabled for key in test.parents]
        for parent in project.tables_read([*node.parents, *tested]):
            if parent.unique_id not in asked:
                asked.add(parent.unique_id)
                with suppress(Inconclusive):  # the sandbox will say what is wrong with it
                    if parent.kind != "function" and session.columns(parent.relation) is None:
                        missing.add(parent.unique_id)
                        pending.append(parent)
    return missing


def require_built(sandbox: Sandbox, overlaid: Collection[str]) -> None:
    """Raises `Waiting` unless production has all that the overlaid nodes read from it."""
    project = sandbox.project
    read = project.tables_read([key for own in overlaid for key in project.nodes[own].parents])
    if missing := _missing(sandbox, read, overlaid):
        raise Waiting(missing)


def why_unreadable(
    sandbox: Sandbox, keys: Sequence[str], overlaid: Collection[str]
) -> dict[str, str]:
    """What production lacks of these nodes, which a query failed to read."""
    missing = _missing(sandbox, sandbox.project.tables_read(keys), overlaid)
    return missing or lags(sandbox, [key for key in keys if key not in overlaid], overlaid)


def lags(sandbox: Sandbox, keys: Iterable[str], overlaid: Collection[str]) -> dict[str, str]:
    """Of these nodes and their ancestors, those whose code gives columns that production lacks."""
    overlay, lagging = Overlay(sandbox.project, sandbox.warehouse), {}
    for node in filter(can_build, parents_first(sandbox.project, keys)):
        key = node.unique_id
        # Its own parents may be out of reach.
        with suppress(DoesNotBuild, QueryError, Inconclusive):
            extended = overlay.plus([key])
            fields = sandbox.session.describe(extended.tables[key], extended.before(key))
            if key in overlaid:
                overlay = extended
            elif lack := _lack(node, by_name(fields), sandbox.production(node)):
                overlay, lagging[key] = extended, lack
    return lagging


def not_built(node: Node) -> str:
    return f"{node.relation} does not exist in production."


def lacks(node: Node, columns: Iterable[str]) -> str:
    return f"{node.relation} does not have {listed(f'`{name}`' for name in columns)} yet."


def still_has(node: Node, columns: Iterable[str]) -> str:
    return f"{node.relation} still has {listed(f'`{name}`' for name in columns)}."


def _missing(sandbox: Sandbox, nodes: Iterable[Node], overlaid: Collection[str]) -> dict[str, str]:
    standing_in = {str(sandbox.project.nodes[key].relation).lower() for key in overlaid}
    return {
        node.unique_id: not_built(node)
        for node in nodes
        if str(node.relation).lower() not in standing_in and not _exists(sandbox, node)
    }


def _exists(sandbox: Sandbox, node: Node) -> bool:
    if node.kind == "function":
        return sandbox.session.has_function(node.relation)
    return sandbox.production(node) is not None


def _lack(node: Node, wanted: Fields, built: Fields | None) -> str | None:
    if built is None:
        return not_built(node)
    if added := [f.name for name, f in wanted.items() if name not in {*built, moved_column(node)}]:
        return lacks(node, added)
    retyped = [f for name, f in wanted.items() if name in built and built[name].type != f.type]
    if retyped:
        return f"In {node.relation}, `{retyped[0].name}` is not {retyped[0].type} yet."
    gone = [field.name for name, field in built.items() if name not in wanted]
    return still_has(node, gone) if gone else None
