from collections.abc import Collection

from certification_pipeline.pipeline.diff import diff_workspaces
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.report.diff import ModelDiff
from certification_pipeline.settings import Settings


def compare_models(
    settings: Settings,
    base: Workspace,
    head: Workspace,
    unmerged: Collection[str],
    opener: OpenWarehouse,
) -> tuple[list[ModelDiff]]:
    return ([*diff_workspaces(settings, base, head, unmerged, opener=opener).models],)
