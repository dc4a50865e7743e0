"""Whatever happened in the ledger or in Dagster, the next tick shows what is true now."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from certification_pipeline.orchestration import jobs, sensors
from certification_pipeline.orchestration.dbt_assets import Index
from certification_pipeline.orchestration.deployment import Deployment
from certification_pipeline.orchestration.overview import OVERVIEW
from certification_pipeline.report import GATES, Finding, GateResult
from certification_pipeline.report.sandbox import DataTestResult, Rows, Sample, SandboxEvidence
from certification_pipeline.report.triage import Evidence, Triage
from certification_pipeline.settings import Settings
from certification_pipeline_tests.ledger.story import Story, uid

FEES, KEY = uid("fct_fees"), dg.AssetKey(["certification", "fct_fees"])
CHECKS = ("static_gates", "catalog", "sandbox", "traceability", "certified")
PASSED = [GateResult(gate=gate, status="passed") for gate in GATES]


class Ui:
    def __init__(self, instance, deployment):
        self.instance, self.deployment, self.cursor = instance, deployment, None

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor)
        built = jobs.build_jobs(self.deployment)
        tick = sensors.certification_mirror(context, self.deployment, built)
        for event in tick.asset_events:
            self.instance.report_runless_asset_event(event)
        self.cursor = tick.cursor

    def check(self, name="certified", key=KEY):
        key = dg.AssetCheckKey(key, name)
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation

    def materialisations(self):
        return self.instance.fetch_materializations(KEY, limit=9).records

    def log(self):
        return self.instance.all_logs("")  # events that belong to no run


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db", datetime.now(UTC) - timedelta(hours=1))
    story.head(fct_fees="a")
    story.run(gates=PASSED)
    with story.ledger:
        yield story


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.fixture
def ui(story, instance, tmp_path):
    settings = Settings(ledger=story.url, state_dir=tmp_path)
    ui = Ui(instance, Deployment(settings, {FEES: KEY}, Index(), None))
    ui.tick()
    return ui


def test_a_tick_with_no_news_writes_nothing(story, ui):
    story.run(verdict="failed")
    ui.tick()
    written = len(ui.log())
    ui.cursor = None
    ui.tick()
    assert len(ui.log()) == written > 0


def test_the_label_claims_only_what_was_checked(ui):
    claims = ui.check().metadata
    assert "fresh" in claims["claims unchecked"].text and "fresh" not in claims["claims held"].text


def test_a_second_hold_replaces_the_first(story, ui):
    story.ledger.hold(FEES, "controller@example.com", "Disputed")
    ui.tick()
    story.ledger.release(FEES, "controller@example.com", "Settled")
    story.ledger.hold(FEES, "treasury@example.com", "Restated")
    ui.tick()
    assert "treasury" in ui.check().description and "Restated" in ui.check().description


def test_a_second_broken_head_replaces_the_first_and_a_revert_materialises_nothing(story, ui):
    for problem in ("Bad YAML", "Unknown macro"):
        story.broken_head(problem)
        ui.tick()
        assert all(problem in ui.check(name).description for name in CHECKS)
    story.head(fct_fees="a")
    ui.tick()
    assert all(ui.check(name).passed for name in CHECKS)
    assert len(ui.materialisations()) == 1


def test_no_check_of_old_code_stays_green(story, ui):
    story.head(fct_fees="b")
    ui.tick()
    assert not any(ui.check(name).passed for name in CHECKS)


def test_a_certificate_that_no_step_materialised_is_materialised_once(story, ui):
    story.run(verdict="failed")
    ui.tick()
    mended = story.run(gates=PASSED)  # as when only the checks are executed
    ui.tick()
    ui.tick()
    latest, _ = ui.materialisations()
    assert latest.asset_materialization.metadata["run id"].text == mended.run_id
    for check in map(ui.check, CHECKS):
        assert check.passed and check.target_materialization_data.storage_id == latest.storage_id


def test_what_a_run_left_behind_is_corrected_in_turn_though_the_ledger_has_not_moved(
    story, ui, monkeypatch
):
    monkeypatch.setattr(sensors, "_MIRRORED_PER_TICK", 1)
    story.head(fct_fees="a", fct_other="a")
    keys = {FEES: KEY, uid("fct_other"): dg.AssetKey("other")}
    ui.deployment = replace(ui.deployment, keys=keys)
    ui.tick()
    left = dg.AssetCheckEvaluation(KEY, "static_gates", False, description="Cannot parse")
    for _ in range(2):
        ui.instance.report_runless_asset_event(left)
        ui.tick()
        ui.tick()
        assert ui.check("static_gates").passed


def test_the_overview_says_why_a_model_has_no_label_in_one_narrow_column(story, ui):
    reason = "Disputed: models/marts/finance/fct_fee_accrual_daily.sql"
    story.ledger.hold(FEES, "controller@example.com", reason)
    ui.tick()
    overview = ui.instance.get_latest_materialization_event(OVERVIEW.key).asset_materialization
    [[cell]] = (row.data.values() for row in overview.metadata["models"].records)
    assert cell.replace("\n", "").endswith(reason) and max(map(len, cell.split())) <= 40


def test_all_that_the_sandbox_saw_is_shown_but_its_sample_rows(story, ui):
    sample = Sample(digest="d", columns=["client"], rows=[["client-7781"]])
    tests = [
        DataTestResult(test="test.unique", status="fail", sample=sample, query="select 1"),
        DataTestResult(test="test.volume", status="not_run", message="It is excluded."),
        DataTestResult(
            test="unit_test.rounds",
            kind="unit",
            status="fail",
            expected=Rows(columns=["fee"], rows=[["1.25"]]),
            actual=Rows(columns=["fee"], rows=[["1.24"]]),
        ),
    ]
    seen = SandboxEvidence(
        warehouse="duckdb", production_sample=sample, overlaid=[uid("stg_rates")]
    )
    error = Finding(rule="data_test", severity="error", message="It fails.")
    gate = GateResult.judge("sandbox", [error], tests=tests, sandbox=seen)
    run = story.run(verdict="failed", gates=[gate])
    quoted = Evidence(source="query_rows", ref="test.unique", excerpt="client-7781")
    story.ledger.record_triage(
        run.run_id, Triage(decided_by="agent", summary="A join fans out.", evidence=[quoted])
    )
    ui.tick()
    shown = ui.check("sandbox").metadata
    assert "It is excluded." in str(shown["tests not run"])
    assert "stg_rates" in shown["built from this code"].text
    assert shown["test 2: actual"].records[0].data == {"fee": "1.24"}
    assert "A join fans out." in str(ui.log())
    assert "client-7781" not in str(ui.log())
