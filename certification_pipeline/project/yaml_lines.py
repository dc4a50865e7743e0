"""Where a model, its columns and its tests are written in YAML.

An alias leads to its anchor, which is the text that the author edits. Where a file cannot be
read, a location has a path and no line.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, Model, Node, UnitTest, unquoted


class Location(NamedTuple):
    path: str
    line: int | None = None


def model_line(project: Project, model: Model, *keys: str) -> Location:
    """The model's entry, or the deepest of the nested `keys` that it has."""
    trails = [entry.trail(keys) for entry in _entries(project, model)]
    return _location(model, max(trails, key=len, default=[None])[-1])


def column_line(project: Project, model: Model, column: str) -> Location:
    """The column's entry, or the list that it is missing from."""
    if entry := _column(_entries(project, model), column):
        return _location(model, entry.node)
    return model_line(project, model, "columns")


def written_description(project: Project, node: Node, column: str) -> str | None:
    """As its author typed it, so that a call of `doc` or `env_var` is still one."""
    path = node.yaml_path if isinstance(node, Model) else node.path
    entry = _column(_entries_in(project, path, node), column) if path else None
    return (entry and entry["description"].text) or None


def unit_test_line(project: Project, test: UnitTest) -> Location:
    entry = _document(project, test.path)["unit_tests"].named.get(test.name.lower())
    return _at(test.path, entry.node if entry else None)


def data_test_line(project: Project, node: Node, test: DataTest) -> Location:
    """Where it is declared, which may be under another node than the one that it reads."""
    if test.generic is None:
        return Location(test.path, 1)
    entries = _entries_in(project, test.path, project.nodes.get(test.attached_to or "", node))
    column = _column(entries, test.column) if test.column else None
    holders = [*filter(None, [column]), *entries]
    written = [item for holder in holders for item in holder.tests.get(test.generic, ())]
    if not written:
        return _at(test.path, holders[0].node if holders else None)
    # The manifest does not say which entry a test came from, so take the one most like it.
    facts = {*_words([test.arguments, test.name, test.where, test.severity, test.error_if])}
    likest = max(written, key=lambda item: len(item.words & facts) - len(item.words - facts))
    return _at(test.path, likest.node)


class _Entry:
    """A YAML node, with what has been looked up in it."""

    def __init__(self, node: yaml.Node | None) -> None:
        self.node = node

    @cached_property
    def pairs(self) -> dict[str, tuple[yaml.Node, "_Entry"]]:
        if not isinstance(self.node, yaml.MappingNode):
            return {}
        own = {str(key.value): (key, _Entry(value)) for key, value in self.node.value}
        if "<<" in own:
            _, merged = own.pop("<<")
            for base in merged.items or [merged]:
                own = base.pairs | own
        return own

    @cached_property
    def items(self) -> list["_Entry"]:
        is_list = isinstance(self.node, yaml.SequenceNode)
        return [_Entry(item) for item in self.node.value] if self.node and is_list else []

    @property
    def text(self) -> str:
        return str(self.node.value) if isinstance(self.node, yaml.ScalarNode) else ""

    def __getitem__(self, key: str) -> "_Entry":
        return self.pairs[key][1] if key in self.pairs else _Entry(None)

    @cached_property
    def named(self) -> dict[str, "_Entry"]:
        return {unquoted(item["name"].text).lower(): item for item in self.items}

    @cached_property
    def tests(self) -> dict[str, list["_Entry"]]:
        tests: dict[str, list[_Entry]] = {}
        for item in self["data_tests"].items + self["tests"].items:
            name = item.text or item["test_name"].text or next(iter(item.pairs), "")
            tests.setdefault(name.rpartition(".")[2], []).append(item)
        return tests

    @cached_property
    def words(self) -> frozenset[str]:
        """Every value at any depth."""
        children = self.items + [value for _, value in self.pairs.values()]
        return frozenset(filter(None, [self.text.lower()])).union(*(c.words for c in children))

    def trail(self, keys: tuple[str, ...]) -> list[yaml.Node | None]:
        trail, entry = [self.node], self
        for key in keys:
            if key in entry.pairs:
                key_node, entry = entry.pairs[key]
                trail.append(key_node)
        return trail


def _entries(project: Project, model: Model) -> list[_Entry]:
    return _entries_in(project, model.yaml_path, model) if model.yaml_path else []


def _entries_in(project: Project, path: str, node: Node) -> list[_Entry]:
    """The entry of a model's version, which wins, and then the node's own."""
    listed, name = _document(project, path)[f"{node.kind}s"], node.name.lower()
    if node.kind == "source":
        source, _, name = name.partition(".")
        listed = listed.named.get(source, _Entry(None))["tables"]
    if not (entry := listed.named.get(name)):
        return []
    version = node.version if isinstance(node, Model) else None
    return [*(v for v in entry["versions"].items if v["v"].text == version), entry]


def _document(project: Project, path: str) -> _Entry:
    documents = project.derived(_documents)
    if path not in documents:
        documents[path] = _read(project.root / path) if project.root else _Entry(None)
    return documents[path]


def _documents(project: Project) -> dict[str, _Entry]:
    """The files that have been read so far."""
    return {}


def _read(path: Path) -> _Entry:
    try:
        return _Entry(yaml_text.compose(path.read_bytes(), path.name))
    except (OSError, InputError):
        return _Entry(None)


def _column(entries: list[_Entry], name: str) -> _Entry | None:
    found = (entry["columns"].named.get(name.lower()) for entry in entries)
    return next(filter(None, found), None)


def _location(model: Model, node: yaml.Node | None) -> Location:
    return _at(model.yaml_path or model.path, node)


def _at(path: str, node: yaml.Node | None) -> Location:
    return Location(path, node.start_mark.line + 1 if node else None)


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _words(item)
    elif value is not None:
        yield str(value).lower()
