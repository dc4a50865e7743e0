"""The demo's definitions, with a stand-in for a team's own dbt job."""

import os
from pathlib import Path

import dagster as dg
from filelock import FileLock

from certification_pipeline.demo.folder import DEFAULT_FOLDER, DemoFolder
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.location import ledger_url
from certification_pipeline.orchestration import build_definitions, due
from certification_pipeline.orchestration.dbt_assets import load_index
from certification_pipeline.orchestration.jobs import as_failure, job_of


class Rebuild(dg.Config):
    commit: str
    nodes: list[str]


def demo_definitions() -> dg.Definitions:
    demo = DemoFolder(Path(os.environ.get("CERTIFY_DEMO_DIR") or DEFAULT_FOLDER).resolve())
    with FileLock(demo.path.with_name(f".{demo.path.name}.lock")):
        if not demo.exists:
            demo.build()
    certifying = build_definitions(
        demo.path,
        standalone=True,
        profiles_dir=demo.path,
        ledger=ledger_url(demo.settings),
        catalog=demo.settings.catalog_source,
    )
    return dg.Definitions.merge(certifying, rebuilding(demo))


def rebuilding(demo: DemoFolder) -> dg.Definitions:
    """Rebuilds the tables that a commit changed."""
    assets = load_index(demo.settings, None).assets

    @dg.op
    def rebuild_tables(context: dg.OpExecutionContext, config: Rebuild) -> None:
        """Builds these tables, and all that read them, from the commit's code."""
        with as_failure():
            built = demo.rebuild(config.commit, config.nodes)
        for node in filter(assets.__contains__, built):
            context.log_event(dg.AssetMaterialization(assets[node].key))

    job = job_of("demo_rebuild", rebuild_tables)

    @dg.sensor(job=job, minimum_interval_seconds=4, default_status=dg.DefaultSensorStatus.RUNNING)
    def demo_deploy() -> dg.RunRequest | dg.SkipReason:
        """Rebuilds what the certifications wait for, so code that failed its tests is not built."""
        with Ledger.of(demo.settings) as ledger:
            states = [state for state in ledger.states().values() if state.in_scope]
            head, now = ledger.last_head(), ledger.now()
        started = [run.started_at for state in states if (run := state.schedule.unfinished)]
        if any(s.schedule.due for s in states) or any(now - t < due.PRESUMED_DEAD for t in started):
            return dg.SkipReason("Some models have no verdict yet.")
        nodes = sorted({node for state in states for node in due.unbuilt(state)})
        if not (nodes and head and not head.problem):
            return dg.SkipReason("No certification waits for a table.")
        config = {"rebuild_tables": Rebuild(commit=head.commit, nodes=nodes)}
        return dg.RunRequest(" ".join([head.commit, *nodes]), dg.RunConfig(config))

    return dg.Definitions(jobs=[job], sensors=[demo_deploy])
