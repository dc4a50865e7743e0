"""`certify check --manifest`: the free gates on a compiled manifest, with no dbt and no git."""

from collections.abc import Collection, Sequence
from pathlib import Path

from certification_pipeline.pipeline.gates import DEFAULT_GATES, NO_SANDBOX, Runner
from certification_pipeline.pipeline.selection import catalog_of, policy_of, select
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.report import GateName, Report
from certification_pipeline.settings import Settings


def check_manifest(
    settings: Settings, manifest: Path, models: Sequence[str] = (), gates: Collection[GateName] = ()
) -> Report:
    policy = policy_of(settings)
    project = load_manifest(manifest, settings.project_dir)
    catalog = catalog_of(settings, project, policy)
    runner = Runner(project, policy, gates or DEFAULT_GATES, catalog, settings=settings)
    results = (
        runner.result(model, found, "rehearsal", mode_reason=NO_SANDBOX)
        for model, found in runner.judge(select(project, policy, models))
    )
    return Report(results=tuple(results))
