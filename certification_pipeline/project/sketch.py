"""As much of a project as selectors and exposures need, for commands that have only the ledger."""

from typing import Any

import msgspec

from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Exposure, Model, Node
from certification_pipeline.project.selectors import CONFIG_KEYS

_OF_NODES = ("unique_id", "name", "relation", "package", "path", "tags", "parents")
_OF_MODELS = (*_OF_NODES, "path_in_package", "fqn", "version", "materialized")


class _Sketch(msgspec.Struct):
    models: list[Model]
    others: list[Node]
    exposures: tuple[Exposure, ...]


def encode(project: Project) -> bytes:
    def kept(node: Node, fields: tuple[str, ...]) -> dict[str, Any]:
        return {name: getattr(node, name) for name in fields}

    models = [
        kept(model, _OF_MODELS) | {"config": {key: model.config.get(key) for key in CONFIG_KEYS}}
        for model in project.models.values()
    ]
    others = [kept(node, _OF_NODES) for node in project.nodes.values() if node.kind != "model"]
    exposures = [  # without the URL, which may hold a secret
        Exposure(e.unique_id, e.name, e.type, e.owner and project.mask(e.owner), parents=e.parents)
        for e in project.exposures
    ]
    return msgspec.json.encode({"models": models, "others": others, "exposures": exposures})


def decode(stored: bytes) -> Project:
    sketch = msgspec.json.decode(stored, type=_Sketch)
    nodes = {node.unique_id: node for node in (*sketch.others, *sketch.models)}
    return Project("", "", nodes, sketch.exposures)
