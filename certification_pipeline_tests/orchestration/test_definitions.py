"""The assets, sensors and jobs on the sample, run in this process."""

import json

import dagster as dg
import pytest
from dagster._core.definitions.definitions_load_context import (
    DefinitionsLoadContext,
    DefinitionsLoadType,
)
from dagster._core.definitions.repository_definition import RepositoryLoadData
from dagster_dbt import DagsterDbtTranslator

from certification_pipeline import build_definitions
from certification_pipeline.demo.production import FAN_OUT
from certification_pipeline.ledger import Ledger
from certification_pipeline_tests.sample import ACCRUALS, ACCRUALS_ID, certified_sample
from certification_pipeline_tests.support import commit, git

KEY = dg.AssetKey(["certification", "marts", ACCRUALS])
CHECKS = {"static_gates", "catalog", "sandbox", "traceability", "certified"}


class Deployed:
    def __init__(self, demo, instance):
        self.demo, self.instance, self.cursors = demo, instance, {}
        self.load()

    def load(self):
        self.context = DefinitionsLoadContext(DefinitionsLoadType.INITIALIZATION)
        with DefinitionsLoadContext.scoped(self.context):
            self.defs = build_definitions(self.demo.path, standalone=True)

    def as_a_run_loads_them(self):
        handed = RepositoryLoadData(
            reconstruction_metadata=self.context.get_pending_reconstruction_metadata()
        )
        context = DefinitionsLoadContext(DefinitionsLoadType.RECONSTRUCTION, handed)
        with DefinitionsLoadContext.scoped(context):
            return build_definitions(self.demo.path, standalone=True)

    def schedule(self, name):
        repository = self.defs.get_repository_def()
        context = dg.build_schedule_context(self.instance, repository_def=repository)
        schedule = self.defs.resolve_schedule_def(f"certification_{name}")
        return schedule.evaluate_tick(context).run_requests

    def tick(self, name):
        sensor = self.defs.resolve_sensor_def(f"certification_{name}")
        context = dg.build_sensor_context(
            self.instance, self.cursors.get(name), definitions=self.defs
        )
        tick = sensor.evaluate_tick(context)
        self.cursors[name] = tick.cursor
        return tick

    def execute(self, job, run_config=None, **selection):
        job = self.defs.resolve_job_def(job)
        job = job.get_subset(**selection) if selection else job
        return job.execute_in_process(run_config, self.instance, raise_on_error=False)

    def shown(self, check="certified"):
        key = dg.AssetCheckKey(KEY, check)
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation

    def runs(self):
        with Ledger.of(self.demo.settings) as ledger:
            return ledger.runs(ACCRUALS_ID)


@pytest.fixture
def deployed(tmp_path):
    with dg.instance_for_test() as instance:
        yield Deployed(certified_sample(tmp_path), instance)


def evaluations(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def test_each_model_has_five_checks_and_only_the_label_blocks(deployed):
    dg.Definitions.validate_loadable(deployed.defs)
    graph = deployed.defs.resolve_asset_graph()
    assert graph.get(KEY).parent_keys == {dg.AssetKey(["marts", ACCRUALS])}
    specs = graph.get(KEY).assets_def.check_specs
    assert {spec.name: spec.blocking for spec in specs} == {n: n == "certified" for n in CHECKS}
    automations = [*deployed.defs.sensors, *deployed.defs.schedules]
    assert {each.default_status.value for each in automations} == {"RUNNING"}


def test_it_merges_with_a_teams_own_assets_under_their_keys(deployed):
    class Prefixed(DagsterDbtTranslator):
        def get_asset_key(self, node):
            return dg.AssetKey(["warehouse", node["unique_id"].split(".", 2)[2].replace(".", "_")])

    @dg.asset(key=["warehouse", ACCRUALS])
    def theirs(): ...

    ours = build_definitions(deployed.demo.path, translator=Prefixed())
    merged = dg.Definitions.merge(dg.Definitions([theirs]), ours)
    dg.Definitions.validate_loadable(merged)
    node = merged.resolve_asset_graph().get(dg.AssetKey(["certification", "warehouse", ACCRUALS]))
    assert node.parent_keys == {theirs.key}


def test_a_merge_lapses_fails_and_is_triaged_once(deployed):
    assert not deployed.tick("watch_branch").run_requests
    assert not deployed.tick("launch").run_requests
    deployed.tick("mirror")
    assert deployed.shown().passed

    FAN_OUT.apply(deployed.demo.path)
    deployed.demo.commit(FAN_OUT.message, FAN_OUT.path)
    [read] = deployed.tick("watch_branch").run_requests
    assert not deployed.tick("watch_branch").run_requests
    assert deployed.execute("certification_read_branch", read.run_config).success
    assert (deployed.shown().passed, deployed.shown().metadata["standing"].text) == (
        False,
        "code_changed",
    )

    [launch] = deployed.tick("launch").run_requests
    assert launch.asset_selection == [KEY]
    assert not deployed.tick("launch").run_requests
    deployed.cursors.clear()  # as after a crash
    assert [again.run_key for again in deployed.tick("launch").run_requests] == [launch.run_key]

    other = dg.AssetKey(["certification", "marts", "dim_date"])
    result = deployed.execute("certification", asset_selection={KEY, other})
    assert not result.success
    assert [event.asset_key for event in result.get_asset_materialization_events()] == [other]
    assert {name for name in CHECKS if not deployed.shown(name).passed} == {"sandbox", "certified"}
    red = deployed.shown().metadata
    assert red["owner"].text == "fee-billing@example.com"
    assert "select" in red["test 1: query"].md_str.lower()
    assert "data_test" in json.dumps(red["findings"].records[0].data)

    [triage] = deployed.tick("start_triage").run_requests
    assert deployed.execute("certification_triage", triage.run_config).success
    assert "no rule explains" in deployed.shown().metadata["triage"].text
    assert not deployed.tick("start_triage").run_requests
    assert not deployed.tick("mirror").run_requests  # the runs showed what the ledger says


def test_a_free_check_is_a_rehearsal_of_that_gate_alone(deployed):
    selection = {
        "asset_selection": set(),
        "asset_check_selection": {dg.AssetCheckKey(KEY, "static_gates")},
    }
    assert evaluations(deployed.execute("certification", **selection)).keys() == {"static_gates"}
    rehearsal = deployed.runs()[0]
    assert rehearsal.mode == "rehearsal"
    deployed.tick("mirror")
    assert deployed.shown("static_gates").metadata["run id"].text == rehearsal.start.run_id


def test_an_outage_is_no_pass_and_withdraws_nothing(deployed):
    (deployed.demo.path / "prod.duckdb").unlink()
    selection = {
        "asset_selection": set(),
        "asset_check_selection": {dg.AssetCheckKey(KEY, "sandbox")},
    }
    result = deployed.execute("certification", **selection)
    checks = evaluations(result)
    assert (result.success, checks.keys()) == (False, CHECKS)
    assert (checks["sandbox"].passed, checks["sandbox"].severity.value) == (False, "WARN")
    assert checks["certified"].passed


def test_a_head_that_does_not_parse_turns_every_check_from_green_until_its_revert(deployed):
    deployed.tick("mirror")
    commit(deployed.demo.path, "FIN-3 Oops", {"models/broken.sql": "select {{ ref('nothing') }}"})
    checks = evaluations(deployed.execute("certification", asset_selection={KEY}))
    assert not any(check.passed for check in checks.values())
    assert checks["sandbox"].description.startswith("Not run")
    assert checks["certified"].metadata["standing"].text == "head_unparsed"

    git(deployed.demo.path, "revert", "--no-edit", "HEAD")
    [read] = deployed.tick("watch_branch").run_requests
    deployed.execute("certification_read_branch", read.run_config)
    assert all(deployed.shown(name).passed for name in CHECKS)
    assert len(deployed.instance.fetch_materializations(KEY, limit=9).records) == 1


def test_a_new_model_is_certified_before_it_is_loaded_and_a_removed_one_leaves(deployed):
    marts = "models/marts/finance"
    git(deployed.demo.path, "mv", f"{marts}/dim_date.sql", f"{marts}/dim_day.sql")
    for file in (deployed.demo.path / marts).glob("*.yml"):
        file.write_text(file.read_text().replace("dim_date", "dim_day"))
    commit(deployed.demo.path, "FIN-4 Rename")
    [read] = deployed.tick("watch_branch").run_requests
    deployed.execute("certification_read_branch", read.run_config)
    [launch] = deployed.tick("launch").run_requests
    assert launch.job_name == "certification_of_new_models"
    deployed.execute(launch.job_name, launch.run_config)
    assert "CERTIFY_DAGSTER_URL" in deployed.tick("reload").skip_message
    [overview] = deployed.tick("mirror").asset_events
    rows = {row.data["model"]: row.data["why"] for row in overview.metadata["models"].records}
    assert "dim_date" not in rows
    assert "does not exist in production" in rows["dim_day"]

    old, new = (dg.AssetKey(["certification", "marts", name]) for name in ("dim_date", "dim_day"))
    [daily] = deployed.schedule("daily")
    assert len(daily.asset_selection) == 6 and old not in daily.asset_selection
    assert [each.run_config for each in deployed.schedule("daily_new_models")] == [
        launch.run_config
    ]

    # A run that was launched before the reload still has the keys that it was asked for.
    assert deployed.as_a_run_loads_them().resolve_asset_graph().has(old)
    deployed.load()
    assert deployed.defs.resolve_asset_graph().has(new)


def test_an_unreachable_remote_starts_and_withdraws_nothing(deployed, tmp_path):
    git(deployed.demo.path, "remote", "add", "origin", str(tmp_path / "gone"))
    assert "Cannot reach the remote" in deployed.tick("watch_branch").skip_message
    deployed.tick("mirror")
    assert deployed.shown().passed


def test_a_hold_and_its_release_record_who_and_why(deployed):
    def decide(what, by="Controller"):
        config = {"model": ACCRUALS, "reason": "Rates are disputed", "by": by}
        return deployed.execute(
            f"certification_{what}", {"ops": {f"{what}_model": {"config": config}}}
        ).success

    assert not decide("hold", by=" ")
    assert not decide("release")
    assert decide("hold")
    assert (
        "Controller" in deployed.shown().description and "disputed" in deployed.shown().description
    )
    assert decide("release")
    assert deployed.shown().passed


def test_the_daily_schedule_covers_every_model(deployed):
    assert sum(len(request.asset_selection) for request in deployed.schedule("daily")) == 7
    assert not deployed.schedule("daily_new_models")
