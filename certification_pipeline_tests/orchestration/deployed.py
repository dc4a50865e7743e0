"""The definitions on one project and one Dagster instance, driven from this process."""

import dagster as dg
from dagster._core.definitions.definitions_load_context import (
    DefinitionsLoadContext,
    DefinitionsLoadType,
)
from dagster._core.definitions.repository_definition import RepositoryLoadData

from certification_pipeline import build_definitions
from certification_pipeline.orchestration.overview import OVERVIEW

KEY = dg.AssetKey(["certification", "fct_fees"])
CHECKS = {"static_gates", "catalog", "sandbox", "traceability", "certified"}


class Deployed:
    def __init__(self, books, instance, **settings):
        self.books, self.instance, self.settings, self.cursors = books, instance, settings, {}
        self.load()

    def load(self):
        self.context = DefinitionsLoadContext(DefinitionsLoadType.INITIALIZATION)
        self.defs = self._built(self.context)

    def as_a_run_loads_them(self):
        metadata = self.context.get_pending_reconstruction_metadata()
        handed = RepositoryLoadData(reconstruction_metadata=metadata)
        return self._built(DefinitionsLoadContext(DefinitionsLoadType.RECONSTRUCTION, handed))

    def _built(self, context):
        with DefinitionsLoadContext.scoped(context):
            return build_definitions(self.books.folder, standalone=True, **self.settings)

    def schedule(self, name):
        repository = self.defs.get_repository_def()
        context = dg.build_schedule_context(self.instance, repository_def=repository)
        schedule = self.defs.resolve_schedule_def(f"certification_{name}")
        return schedule.evaluate_tick(context).run_requests

    def tick(self, name, prefix="certification"):
        sensor = self.defs.resolve_sensor_def(f"{prefix}_{name}")
        context = dg.build_sensor_context(
            self.instance, self.cursors.get(name), definitions=self.defs
        )
        tick = sensor.evaluate_tick(context)
        self.cursors[name] = tick.cursor
        for event in tick.asset_events:
            self.instance.report_runless_asset_event(event)
        return tick

    def execute(self, job, run_config=None, **selection):
        job = self.defs.resolve_job_def(job)
        job = job.get_subset(**selection) if selection else job
        return job.execute_in_process(run_config, self.instance, raise_on_error=False)

    def read_branch(self):
        [read] = self.tick("watch_branch").run_requests
        assert self.execute("certification_read_branch", read.run_config).success

    def materialise(self, *others):
        return self.execute("certification", asset_selection={KEY, *others})

    def execute_checks(self, *names):
        checks = {dg.AssetCheckKey(KEY, name) for name in names}
        return self.execute("certification", asset_selection=set(), asset_check_selection=checks)

    def shown(self, check="certified"):
        record = self.instance.get_latest_asset_check_evaluation_record(
            dg.AssetCheckKey(KEY, check)
        )
        return record.evaluation if record and record.status.name != "PLANNED" else None

    def red(self):
        checks = (
            CHECKS if "catalog" in self.settings else CHECKS - {"catalog"}
        )  # else it is skipped
        return {name for name in checks if not getattr(self.shown(name), "passed", False)}

    def materialisations(self):
        return self.instance.fetch_materializations(KEY, limit=99).records

    def overview(self, title):
        event = self.instance.get_latest_materialization_event(OVERVIEW.key)
        return [row.data[title] for row in event.asset_materialization.metadata[title].records]
