"""As much of a commit's manifest as an orchestrator needs to name its models."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec

from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.yaml_text import map_texts

_RENDERED = {"config", "meta", "description", "columns", "constraints", "freshness", "external"}
_BULKY = {"raw_code", "compiled_code", "unrendered_config", "doc_blocks", "refs", "sources"}


class _Manifest(msgspec.Struct):
    metadata: dict[str, Any]
    nodes: dict[str, msgspec.Raw]
    sources: dict[str, msgspec.Raw]
    groups: dict[str, Any]


class Outline(msgspec.Struct, frozen=True):
    branch: str
    commit: str
    models: dict[str, str | None]
    """The owner of each model to certify, by unique id."""
    manifest: msgspec.Raw
    """A manifest of those models and their ancestors, without tests, macros or SQL."""

    @classmethod
    def of(
        cls,
        manifest_path: Path,
        project: Project,
        models: Sequence[Model],
        branch: str,
        commit: str,
    ) -> Self:
        owners = {model.unique_id: model.owner for model in models}
        wanted = {*owners, *project.ancestors(owners)}
        whole = msgspec.json.decode(manifest_path.read_bytes(), type=_Manifest)
        wanted &= whole.nodes.keys() | whole.sources.keys()
        slim = {
            "metadata": whole.metadata,
            "groups": whole.groups,
            "nodes": _slimmed(whole.nodes, wanted, project.mask),
            "sources": _slimmed(whole.sources, wanted, project.mask),
        }
        return cls(branch, commit, owners, msgspec.Raw(msgspec.json.encode(slim)))

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        return msgspec.json.decode(stored, type=cls)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def _slimmed(
    nodes: dict[str, msgspec.Raw], wanted: set[str], mask: Callable[[str], str]
) -> dict[str, Any]:
    slim = {}
    for key in sorted(wanted & nodes.keys()):
        node = {k: v for k, v in msgspec.json.decode(nodes[key]).items() if k not in _BULKY}
        parents = node.get("depends_on", {}).get("nodes", ())
        node |= {part: map_texts(node[part], mask) for part in _RENDERED & node.keys()}
        slim[key] = node | {"depends_on": {"nodes": [p for p in parents if p in wanted]}}
    return slim
