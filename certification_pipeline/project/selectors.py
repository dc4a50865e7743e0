"""dbt's way of selecting nodes: `tag:finance`, `+fct_fees`, `stg_fees+1` and `tag:a,group:b`."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.project.nodes import Model, Node

if TYPE_CHECKING:
    from certification_pipeline.project.graph import Project

_TERM = re.compile(
    r"(?P<at>@)?(?:(?P<up>\d*)\+)?(?:(?P<method>[\w.]+):)?(?P<value>.*?)(?:\+(?P<down>\d*))?", re.S
)

_METHODS: dict[str, Callable[[Node], Iterable[object]]] = {
    "tag": lambda node: node.tags,
    "group": lambda node: _config(node, "group"),
    "access": lambda node: _config(node, "access"),
    "config.materialized": lambda node: _config(node, "materialized"),
    "package": lambda node: [node.package],
    "file": lambda node: [PurePosixPath(node.path).name, PurePosixPath(node.path).stem],
    "source": lambda node: [node.name, node.name.split(".")[0]] if node.kind == "source" else [],
}
CONFIG_KEYS = ("group", "access", "materialized")
"""All that a selector reads of a model's config."""


def selected(project: "Project", selector: str) -> set[str]:
    """Unique ids. Spaces join sets, and commas intersect them."""
    if named := _named(project, selector):  # a path may hold any of those signs
        return named
    unions = (each.split(",") for each in selector.split())
    return {key for terms in unions for key in set.intersection(*(_of(project, t) for t in terms))}


def is_a_search(selector: str) -> bool:
    """Whether it finds models by what they are or where they stand, and does not name them."""
    return bool(re.search(r"^(?!path:|file:|fqn:)[\w.]+:|^@|\+", selector))


def _of(project: "Project", text: str) -> set[str]:
    term = _TERM.fullmatch(text)
    assert term
    found = _matching(project, term["method"], term["value"])
    if term["at"]:
        found |= project.descendants(found)
        return found | project.ancestors(found)
    is_exposure = term["method"] == "exposure"  # which is one step below what was found
    above = _within(found, project.parents, term["up"], taken=is_exposure)
    return found | above | _within(found, project.children, term["down"])


def _within(
    start: set[str], step: Callable[[str], Iterable[str]], depth: str | None, taken: int = 0
) -> set[str]:
    """`depth` is None without a `+`, and empty where it has no limit."""
    reached, edge = set(start), start
    while edge and depth is not None and (not depth or taken < int(depth)):
        edge = {key for each in edge for key in step(each)} - reached
        reached, taken = reached | edge, taken + 1
    return reached


def _matching(project: "Project", method: str | None, value: str) -> set[str]:
    if method in (None, "path", "fqn"):
        return _named(project, value)
    if method == "exposure":
        return {key for e in project.exposures if fnmatchcase(e.name, value) for key in e.parents}
    if method not in _METHODS:
        known = [f"{name}:" for name in sorted([*_METHODS, "exposure", "fqn", "path"])]
        nearest = did_you_mean(f"{method}:", known) or f" There are {', '.join(known)}."
        raise InputError(f"Models cannot be selected by `{method}:`.{nearest}")
    return {
        key
        for key, node in project.nodes.items()
        if any(fnmatchcase(str(each), value) for each in _METHODS[method](node))
    }


def _named(project: "Project", name: str) -> set[str]:
    """A model's own name wins over another's table."""
    if name in project.nodes:
        return {name}
    models = project.models.items()
    return (
        {key for key, model in models if name and model.is_meant_by(name)}
        or {key for key, node in project.nodes.items() if _is_its_table(name, node)}
        or {key for key, model in models if any(fnmatchcase(n, name) for n in _dbt_names(model))}
    )


def _is_its_table(name: str, node: Node) -> bool:
    """Such as `fees`, `marts.fees` or `"Prod"."marts"."fees"`."""
    return f".{node.relation}".lower().endswith("." + re.sub('["`]', "", name).lower())


def _dbt_names(model: Model) -> list[str]:
    """Its name, its file's, and each folder's dotted path with and without the package."""
    paths = (model.fqn[start:end] for start in (0, 1) for end in range(1, len(model.fqn) + 1))
    own = [model.name, model.label.replace(".v", "_v"), PurePosixPath(model.path).name]
    return [name for name in (*own, *map(".".join, paths)) if name]


def _config(node: Node, key: str) -> list[object]:
    return [node.config[key]] if isinstance(node, Model) and node.config.get(key) else []
