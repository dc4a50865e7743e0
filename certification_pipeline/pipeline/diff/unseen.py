"""What a change may do that two fresh builds cannot show."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from certification_pipeline.overlay import Overlay, can_build
from certification_pipeline.overlay.hooks import Effect
from certification_pipeline.pipeline.builds import Build, is_inlined
from certification_pipeline.pipeline.diff.change import CodeChange, counterpart
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node

_HOW_ROWS_ARE_MERGED = ("unique_key", "incremental_strategy", "incremental_predicates")


def unseen(change: CodeChange, base: Build, head: Build) -> Iterator[str]:
    """A model with any of these is never said to be the same."""
    for node in _lineage(change.head, head.model):
        if node.unique_id in change.reached and not (can_build(node) or is_inlined(node)):
            yield f"The change reaches `{node.name}`, which only dbt can build."
        if node.unique_id not in change.changed:
            continue
        is_compared = node.unique_id == head.model.unique_id
        old = base.model if is_compared else counterpart(node, change.head, change.base)
        if not (isinstance(old, Model) and isinstance(node, Model)):
            continue
        if _incremental_part(change.base, old) != _incremental_part(change.head, node):
            yield f"The incremental run of `{node.name}` changes, and no full build shows it."
        if _unchecked_hooks(base.overlay, old) != _unchecked_hooks(head.overlay, node):
            yield f"A hook of `{node.name}` changes, and only dbt can run it."


def compiled_from_production(change: CodeChange, model: Model) -> Iterator[str]:
    """A macro that queries a parent's rows, as for a pivot, sees production on both sides."""
    for node in _lineage(change.head, model):
        if node.unique_id in change.head.queried and not change.reached.isdisjoint(node.parents):
            yield f"To compile `{node.name}`, dbt read production, and not its changed parents."


def _lineage(project: Project, model: Model) -> list[Node]:
    keys = {model.unique_id, *project.ancestors([model.unique_id])} & project.nodes.keys()
    return [project.nodes[key] for key in sorted(keys)]


def _incremental_part(project: Project, model: Model) -> list[object]:
    """How it merges rows, and the words in which its two forms differ."""
    if not model.is_incremental:
        return []
    full, incremental = (
        re.findall(r"\w+|\S", re.sub(r"--[^\n']*$", "", forms.get(model.unique_id, ""), flags=re.M))
        for forms in (project.compiled, project.incremental)
    )
    edits = SequenceMatcher(None, full, incremental, autojunk=False).get_opcodes()
    words = [(full[a:b], incremental[c:d]) for kind, a, b, c, d in edits if kind != "equal"]
    return [*map(model.config.get, _HOW_ROWS_ARE_MERGED), *words]


def _unchecked_hooks(overlay: Overlay, model: Model) -> list[str]:
    return [each.hook.source for each in overlay.hooks(model) if each.effect is Effect.UNCHECKED]
