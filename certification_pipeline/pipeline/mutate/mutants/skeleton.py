"""A unit test for a model's inputs, with no value in it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node


def skeleton(model: Model, project: Project, columns: Mapping[str, Sequence[str]]) -> str:
    """`columns` has those of the model and of its parents, by unique id."""
    code = project.compiled[model.unique_id].lower()

    def given(parent: Node) -> dict[str, Any]:
        names = columns.get(parent.unique_id, ())
        read = [name for name in names if re.search(rf"\b{re.escape(name.lower())}\b", code)]
        if isinstance(parent, Model) and parent.is_ephemeral:  # dbt cannot look up its types
            row = ", ".join(f"null as {name}" for name in read or names)
            return {"input": _call(parent), "format": "sql", "rows": f"select {row}"}
        return {"input": _call(parent), "rows": [dict.fromkeys(read or names)]}

    parents = [project.nodes[key] for key in model.parents if key in project.nodes]
    test: dict[str, Any] = {"name": f"a_rule_of_{model.name}", "model": model.name}
    if model.version:
        test["versions"] = {"include": [_number(model.version)]}
    if model.is_incremental:
        test["overrides"] = {"macros": {"is_incremental": False}}
    test["given"] = [given(parent) for parent in parents if parent.kind != "function"]
    test["expect"] = {"rows": [dict.fromkeys(columns.get(model.unique_id, ()))]}
    document = {"unit_tests": [test]}
    return yaml.safe_dump(
        document, sort_keys=False, default_flow_style=None, width=1000, allow_unicode=True
    )


def _call(node: Node) -> str:
    if node.kind == "source":
        return "source({!r}, {!r})".format(*node.name.split(".", 1))
    version = f", v={_number(node.version)!r}" if isinstance(node, Model) and node.version else ""
    return f"ref({node.name!r}{version})"


def _number(version: str) -> int | str:
    return int(version) if version.isdigit() else version
