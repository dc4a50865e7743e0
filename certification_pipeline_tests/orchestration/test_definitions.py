"""The assets, sensors and jobs on a small project, run in this process."""

from types import SimpleNamespace

import dagster as dg
import pytest
from dagster_dbt import DagsterDbtTranslator

from certification_pipeline import build_definitions
from certification_pipeline.orchestration import sensors
from certification_pipeline.orchestration.demo import rebuilding
from certification_pipeline_tests.close.books import FEES_SQL, MONTH, STAGING_SQL
from certification_pipeline_tests.orchestration.deployed import CHECKS, KEY, Deployed
from certification_pipeline_tests.sample import Sample
from certification_pipeline_tests.support import commit, git


@pytest.fixture
def deployed(books):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Deployed(books, instance)


def evaluations(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def configured(op, **config):
    return {"ops": {op: {"config": config}}}


def failure(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.user_failure_data.description


def test_each_model_has_five_checks_and_only_the_label_blocks(deployed):
    dg.Definitions.validate_loadable(deployed.defs)
    graph = deployed.defs.resolve_asset_graph()
    assert graph.get(KEY).parent_keys == {dg.AssetKey("fct_fees")}
    specs = graph.get(KEY).assets_def.check_specs
    assert {spec.name: spec.blocking for spec in specs} == {n: n == "certified" for n in CHECKS}
    automations = [*deployed.defs.sensors, *deployed.defs.schedules]
    assert {each.default_status.value for each in automations} == {"RUNNING"}
    assert sum(len(request.asset_selection) for request in deployed.schedule("daily")) == 3
    assert not deployed.schedule("daily_new_models")


def test_it_merges_with_a_teams_own_assets_under_their_keys(books):
    class Prefixed(DagsterDbtTranslator):
        def get_asset_key(self, node):
            return dg.AssetKey(["warehouse", node["unique_id"].split(".", 2)[2].replace(".", "_")])

    @dg.asset(key=["warehouse", "fct_fees"])
    def theirs(): ...

    ours = build_definitions(books.folder, translator=Prefixed())
    merged = dg.Definitions.merge(dg.Definitions([theirs]), ours)
    dg.Definitions.validate_loadable(merged)
    node = merged.resolve_asset_graph().get(dg.AssetKey(["certification", "warehouse", "fct_fees"]))
    assert node.parent_keys == {theirs.key}

    job = merged.resolve_implicit_global_asset_job_def()
    done = job.execute_in_process(asset_selection=[node.key, theirs.key])
    assert [e.asset_key for e in done.get_asset_materialization_events()] == [theirs.key, node.key]


def test_a_merge_lapses_fails_and_is_triaged_once(books, deployed):
    assert not deployed.tick("watch_branch").run_requests
    assert not deployed.tick("launch").run_requests
    deployed.tick("mirror")
    assert not deployed.red()
    assert "fee_report can be used" in deployed.overview("exposures")[0]

    books.commit(FEES_SQL, "select client_id,", "select nullif(client_id, 1) as client_id,")
    deployed.read_branch()
    assert deployed.shown().metadata["standing"].text == "code_changed"

    [launch] = deployed.tick("launch").run_requests
    assert launch.asset_selection == [KEY]
    assert not deployed.tick("launch").run_requests
    deployed.cursors.clear()  # as after a crash
    assert [again.run_key for again in deployed.tick("launch").run_requests] == [launch.run_key]

    other = dg.AssetKey(["certification", "dim_clients"])
    result = deployed.materialise(other)
    assert not result.success
    assert [event.asset_key for event in result.get_asset_materialization_events()] == [other]
    assert deployed.red() == {"sandbox", "certified"}
    red = deployed.shown().metadata
    assert red["owner"].text == "finance"
    assert "select" in red["test 1: query"].md_str.lower()
    assert "data_test" in str(red["findings"].records)

    [triage] = deployed.tick("start_triage").run_requests
    assert deployed.execute("certification_triage", triage.run_config).success
    assert deployed.shown().metadata["triage"].text
    assert not deployed.tick("start_triage").run_requests
    assert not deployed.tick("mirror").run_requests  # the runs showed what the ledger says
    [exposure] = deployed.overview("exposures")
    assert "fee_report cannot be used" in exposure and "In the way: fct_fees." in exposure


@pytest.mark.parametrize("use_threads", [True, False])
def test_a_short_interval_sees_a_merge_within_the_tick_unless_other_sensors_would_wait(
    books, monkeypatch, use_threads
):
    monkeypatch.setenv("CERTIFY_POLL_SECONDS", "1")
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: commit(books.folder, "FIN-2: Go"))
    monkeypatch.setattr(sensors, "time", clock)
    settings = {"sensors": {"use_threads": use_threads}}
    with dg.DagsterInstance.ephemeral(settings=settings) as instance:
        assert len(Deployed(books, instance).tick("watch_branch").run_requests) == use_threads
    assert git(books.folder, "rev-list", "--count", "HEAD") == ("2" if use_threads else "1")


def test_a_change_upstream_is_certified_once_the_demo_has_rebuilt_it(books, deployed):
    deployed.defs = dg.Definitions.merge(deployed.defs, rebuilding(Sample(books.folder)))
    assert not deployed.tick("deploy", "demo").run_requests
    books.commit(STAGING_SQL, "amount * share", "amount * share * 2")
    books.write(FEES_SQL, "select", "not committed, and so not built")
    deployed.read_branch()
    [launch] = deployed.tick("launch").run_requests
    assert not deployed.tick("deploy", "demo").run_requests
    deployed.materialise(*launch.asset_selection)
    assert not deployed.tick("launch").run_requests

    [deploy] = deployed.tick("deploy", "demo").run_requests
    assert deployed.execute("demo_rebuild", deploy.run_config).success
    [again] = deployed.tick("launch").run_requests
    assert again.asset_selection == launch.asset_selection
    assert deployed.materialise(*again.asset_selection).success
    assert not deployed.tick("launch").run_requests
    assert not deployed.tick("deploy", "demo").run_requests


def test_a_free_check_is_a_rehearsal_of_that_gate_alone(books, deployed):
    assert evaluations(deployed.execute_checks("static_gates")).keys() == {"static_gates"}
    rehearsal, *_ = books.answer("history", "fct_fees")["runs"]
    assert rehearsal["mode"] == "rehearsal"
    deployed.tick("mirror")
    assert deployed.shown("static_gates").metadata["run id"].text == rehearsal["run_id"]


def test_an_outage_is_no_pass_and_withdraws_nothing(books, deployed):
    (books.folder / "prod.duckdb").unlink()
    result = deployed.execute_checks("sandbox")
    checks = evaluations(result)
    assert (result.success, checks.keys()) == (False, CHECKS)
    assert (checks["sandbox"].passed, checks["sandbox"].severity.value) == (False, "WARN")
    assert checks["certified"].passed


def test_a_renamed_model_is_certified_before_it_is_loaded_and_its_old_key_leaves(books, deployed):
    git(books.folder, "mv", "models/marts/dim_clients.sql", "models/marts/dim_buyers.sql")
    books.commit("models/marts/_marts.yml", "dim_clients", "dim_buyers")
    deployed.read_branch()
    [launch] = deployed.tick("launch").run_requests
    assert launch.job_name == "certification_of_new_models"
    deployed.execute(launch.job_name, launch.run_config)
    assert "CERTIFY_DAGSTER_URL" in deployed.tick("reload").skip_message
    deployed.tick("mirror")
    unlabelled, *others = deployed.overview("models")
    assert unlabelled.startswith("dim_buyers (finance) has no label. Could not be checked")
    assert len(others) == 2

    old, new = (dg.AssetKey(["certification", name]) for name in ("dim_clients", "dim_buyers"))
    [daily], [of_new_models] = deployed.schedule("daily"), deployed.schedule("daily_new_models")
    assert len(daily.asset_selection) == 2 and old not in daily.asset_selection
    assert of_new_models.run_config == launch.run_config

    # A run that was launched before the reload still has the keys that it was asked for.
    assert deployed.as_a_run_loads_them().resolve_asset_graph().has(old)
    deployed.load()
    assert deployed.defs.resolve_asset_graph().has(new)


def test_an_unreachable_remote_starts_and_withdraws_nothing(books, deployed, tmp_path):
    git(books.folder, "remote", "add", "origin", str(tmp_path / "gone"))
    assert "Cannot reach the remote" in deployed.tick("watch_branch").skip_message
    deployed.tick("mirror")
    assert deployed.shown().passed


def test_a_hold_and_its_release_record_who_and_why(deployed):
    def decide(what, by="Controller"):
        config = configured(f"{what}_model", model="fct_fees", reason="Disputed", by=by)
        return deployed.execute(f"certification_{what}", config).success

    assert not decide("hold", by=" ")
    assert not decide("release")
    assert decide("hold")
    assert "Controller" in deployed.shown().description
    assert "Disputed" in deployed.shown().description
    assert decide("release")
    assert deployed.shown().passed


def test_a_job_closes_a_period_and_a_change_to_it_shows(books, deployed):
    def close(period, **config):
        config |= {"period": period, "by": "Ann", "key": str(books.keys / "ann")}
        return deployed.execute("certification_close", configured("close_period", **config))

    assert "is not a date" in failure(close("P11", first="1 Nov", last="2026-11-27"))
    assert "has not ended" in failure(close("2999-01"))
    assert close(MONTH, models=["fct_fees"]).success
    assert deployed.shown().metadata["closed through"].text.startswith(MONTH)
    assert f"{MONTH} was closed by ann@example.com" in str(deployed.shown().metadata["periods"])

    books.execute(f"update fct_fees set fee_usd = fee_usd + 0.01 where day = '{MONTH}-01'")
    books.answer("verify", exit_code=1)
    deployed.tick("mirror")
    assert deployed.red() == {"certified"}
    assert "since it was closed, in fee_usd" in str(deployed.shown().metadata["periods"])
    [period] = deployed.overview("closed periods")
    assert period.startswith(MONTH) and period.endswith("fct_fees: changed")


def test_a_job_takes_the_mutation_score(deployed):
    deployed.tick("mirror")
    assert "There is no mutation score" in deployed.shown().metadata["mutation score"].text
    config = configured("mutate_models", models=["fct_fees"])
    assert deployed.execute("certification_mutate", config).success
    assert "the tests catch" in deployed.shown().metadata["mutation score"].text
    deployed.tick("mirror")
    scored = [line for line in deployed.overview("models") if "the tests catch" in line]
    assert [line.split()[0] for line in scored] == ["fct_fees"]
