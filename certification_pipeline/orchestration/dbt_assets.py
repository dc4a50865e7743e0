"""What dagster-dbt calls the models. It is worked out when the code location loads."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import dagster as dg
import msgspec
from dagster._core.definitions.definitions_load_context import (
    DefinitionsLoadContext,
    DefinitionsLoadType,
)

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline import branch
from certification_pipeline.project.outline import Outline
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from dagster_dbt import DagsterDbtTranslator

_INDEX = "certification_index"


class DbtAsset(msgspec.Struct, frozen=True):
    key: list[str]
    deps: list[list[str]]
    description: str | None
    group: str | None
    kinds: list[str]


class Index(msgspec.Struct, frozen=True):
    owners: dict[str, str | None] = {}
    """Of the models to certify, by unique id."""
    assets: dict[str, DbtAsset] = {}
    """Those models and their ancestors."""
    refreshed_by: dict[str, list[str]] = {}
    """For each of those models, the nodes whose build gives it new rows."""

    def external_specs(self) -> Iterator[dg.AssetSpec]:
        uses = Counter(tuple(asset.key) for asset in self.assets.values())
        for key, asset in {tuple(asset.key): asset for asset in self.assets.values()}.items():
            yield dg.AssetSpec(
                asset.key,
                # Nodes that share a key may descend from one another, which would make a cycle.
                deps=map(dg.AssetKey, asset.deps if uses[key] == 1 else ()),
                description=asset.description,
                group_name=asset.group,
                kinds=set(asset.kinds),
            )


def load_index(settings: Settings, translator: "DagsterDbtTranslator | None") -> Index:
    """Dagster hands each run the index that it was launched with.

    So a run needs neither the ledger nor dbt to load, and has every key that it was asked for,
    whatever has been merged since.
    """
    context = DefinitionsLoadContext.get()
    is_run = context.load_type == DefinitionsLoadType.RECONSTRUCTION
    if not (encoded := is_run and context.reconstruction_metadata.get(_INDEX)):
        encoded = msgspec.json.encode(_read_index(settings, translator)).decode()
    context.add_to_pending_reconstruction_metadata(_INDEX, encoded)
    return msgspec.json.decode(encoded, type=Index)


def _read_index(settings: Settings, translator: "DagsterDbtTranslator | None") -> Index:
    _ = settings.project_home  # a wrong folder is a mistake in the call, and raises
    with _only_a_warning(), Ledger.of(settings) as ledger:
        with _only_a_warning():
            branch.observe(settings, ledger)
        if outline := branch.last_outline(ledger):
            # A team's translator may answer differently each time, so what it says is not kept.
            return _translated(outline, translator) if translator else _kept(outline, ledger)
    if not settings.repo:
        with _only_a_warning(), open_working_tree(settings) as workspace:
            return _translated(branch.outline_of(workspace, workspace.policy.branch), translator)
    return Index()


@contextmanager
def _only_a_warning() -> Iterator[None]:
    """An error while loading would take a team's own assets down too. The sensors report it."""
    try:
        yield
    except (Inconclusive, InputError) as problem:
        dg.get_dagster_logger().warning(f"The models to certify may be out of date. {problem}")


def _kept(outline: Outline, ledger: Ledger) -> Index:
    """dagster-dbt takes seconds to import, so it is asked again only if it may answer otherwise."""
    made_from = _digest(outline)
    if (kept := ledger.blob(_INDEX) or b"").startswith(made_from):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(kept.removeprefix(made_from), type=Index)
    index = _translated(outline, None)
    with suppress(Inconclusive, InputError):  # it is only a cache
        ledger.put_blob(_INDEX, made_from + msgspec.json.encode(index))
    return index


def _digest(outline: Outline) -> bytes:
    """Of all that the default index depends on. A new parse or an edit to SQL leaves it alone."""
    manifest = msgspec.json.decode(outline.manifest)
    manifest["metadata"] = manifest["metadata"].get("adapter_type")
    for node in (manifest["sources"] | manifest["nodes"]).values():
        for key in ("checksum", "created_at", "root_path"):
            node.pop(key, None)
    releases = [version("certification-pipeline"), version("dagster-dbt")]
    return hashlib.sha256(msgspec.json.encode([releases, outline.models, manifest])).digest()


def _translated(outline: Outline, translator: "DagsterDbtTranslator | None") -> Index:
    from dagster_dbt import DagsterDbtTranslator  # slow

    translator = translator or DagsterDbtTranslator()
    manifest = msgspec.json.decode(outline.manifest)
    nodes: dict[str, Any] = manifest["sources"] | manifest["nodes"]
    assets = {}
    for unique_id, node in nodes.items():
        if node["config"].get("materialized") != "ephemeral":
            spec = translator.get_asset_spec(manifest, unique_id, None)
            assets[unique_id] = DbtAsset(
                list(spec.key.path),
                [list(dep.asset_key.path) for dep in spec.deps if dep.asset_key != spec.key],
                node.get("description") or None,
                spec.group_name,
                sorted(spec.kinds),
            )

    @cache
    def refreshed_by(unique_id: str) -> set[str]:
        node = nodes[unique_id]
        holds_no_rows = node["config"].get("materialized") in ("view", "ephemeral")
        parents = node["depends_on"]["nodes"] if holds_no_rows else ()
        return {unique_id}.union(*map(refreshed_by, parents))

    return Index(outline.models, assets, {key: sorted(refreshed_by(key)) for key in outline.models})
