"""As much of a commit's manifest as an orchestrator needs to name its models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import msgspec

from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model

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
        slim = {
            "metadata": whole.metadata,
            "groups": whole.groups,
            "nodes": {k: _slimmed(node) for k, node in whole.nodes.items() if k in wanted},
            "sources": {k: _slimmed(node) for k, node in whole.sources.items() if k in wanted},
        }
        return cls(branch, commit, owners, msgspec.Raw(msgspec.json.encode(slim)))

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        return msgspec.json.decode(stored, type=cls)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def _slimmed(node: msgspec.Raw) -> dict[str, Any]:
    return {key: value for key, value in msgspec.json.decode(node).items() if key not in _BULKY}
