"""What dagster-dbt calls the models, worked out once for each head.

Every run loads the definitions again, so they come from a small index and never from dbt.
"""

import hashlib
from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

import dagster as dg
import msgspec
from dagster._core.definitions.definitions_load_context import (
    DefinitionsLoadContext,
    DefinitionsLoadType,
)

from certification_pipeline.errors import Inconclusive
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline import branch
from certification_pipeline.project.outline import Outline
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from dagster_dbt import DagsterDbtTranslator

_KEPT = "dagster-index"


class DbtAsset(msgspec.Struct, frozen=True):
    key: list[str]
    deps: list[list[str]]
    description: str | None
    group: str | None
    kinds: list[str]


class Index(msgspec.Struct, frozen=True):
    made_from: str
    owners: dict[str, str | None]
    """Of the models to certify, by unique id."""
    assets: dict[str, DbtAsset]
    """Those models and their ancestors."""

    def external_specs(self) -> Iterator[dg.AssetSpec]:
        for asset in {tuple(asset.key): asset for asset in self.assets.values()}.values():
            yield dg.AssetSpec(
                asset.key,
                deps=map(dg.AssetKey, asset.deps),
                description=asset.description,
                group_name=asset.group,
                kinds=set(asset.kinds),
            )


def load_index(settings: Settings, translator: "DagsterDbtTranslator | None") -> Index:
    with Ledger(settings.ledger_url()) as ledger:
        outline = _outline(settings, ledger)
        if outline is None:
            return Index("", {}, {})
        made_from = f"{version('dagster-dbt')} {hashlib.sha256(outline.encode()).hexdigest()}"
        if translator:  # its code may have changed, so nothing that it said is kept
            return _translated(outline, translator, made_from)
        kept = ledger.blob(_KEPT)
        if kept and (index := msgspec.json.decode(kept, type=Index)).made_from == made_from:
            return index
        from dagster_dbt import DagsterDbtTranslator

        index = _translated(outline, DagsterDbtTranslator(), made_from)
        ledger.put_blob(_KEPT, msgspec.json.encode(index))
        return index


def _outline(settings: Settings, ledger: Ledger) -> Outline | None:
    if DefinitionsLoadContext.get().load_type == DefinitionsLoadType.INITIALIZATION:
        try:
            unseen = branch.observe(settings, ledger)
        except Inconclusive as outage:  # the sensor will try again
            unseen = outage.reason
        if unseen:
            dg.get_dagster_logger().warning(f"The branch was not read. {unseen}")
    if (outline := branch.last_outline(ledger)) or settings.repo:
        return outline
    # With no head to certify, the working tree can still be rehearsed.
    with open_working_tree(settings) as workspace:
        project, policy = workspace.project, workspace.policy
        models = [model for model in project.under(policy.applies_to) if not model.is_ephemeral]
        return Outline.of(workspace.manifest_path, project, models, policy.branch, "")


def _translated(outline: Outline, translator: "DagsterDbtTranslator", made_from: str) -> Index:
    manifest = msgspec.json.decode(outline.manifest)
    assets = {}
    for unique_id, node in (manifest["sources"] | manifest["nodes"]).items():
        if node["config"].get("materialized") != "ephemeral":
            spec = translator.get_asset_spec(manifest, unique_id, None)
            assets[unique_id] = DbtAsset(
                list(spec.key.path),
                [list(dep.asset_key.path) for dep in spec.deps if dep.asset_key != spec.key],
                node.get("description") or None,
                spec.group_name,
                sorted(spec.kinds),
            )
    return Index(made_from, outline.models, assets)
