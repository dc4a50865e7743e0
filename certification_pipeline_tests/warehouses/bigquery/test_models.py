"""The whole gate, on models of the shapes that only BigQuery has. One dbt process compiles all."""

from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

import pytest
import yaml

from certification_pipeline.gates.sandbox import SandboxRun
from certification_pipeline.pipeline.gates import Runner
from certification_pipeline.pipeline.request import RunRequest
from certification_pipeline.pipeline.sandbox import Sandboxes
from certification_pipeline.pipeline.warehouse import authorise
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.fakes.bigquery import READER, FakeBigQuery
from certification_pipeline_tests.support import write
from certification_pipeline_tests.warehouses.bigquery.tools import MIB

NOW = datetime(2026, 3, 2, 12, 30, tzinfo=UTC)
# One event every six hours, the newest at 12:00 on 2 March 2026.
EVENTS = """
    SELECT id, TIMESTAMP_SUB(TIMESTAMP '2026-03-02 12:00:00', INTERVAL 6 * (2000 - id) HOUR) AS seen
    FROM UNNEST(GENERATE_ARRAY(1, 2000)) AS id"""
FROM_EVENTS = "from {{ source('raw', 'events') }}"

# A partition column's SQL, its `partition_by`, and where a window of two starts in Tokyo.
WINDOWS = {
    "hourly": ("seen", {"data_type": "timestamp", "granularity": "hour"}, "2026-03-02 20:00", 1),
    "daily": ("seen", {"data_type": "timestamp"}, "2026-03-01 00:00:00+09:00", 8),
    "monthly": ("date(seen)", {"granularity": "month"}, "2026-02-01", 119),
    "yearly": ("datetime(seen)", {"data_type": "datetime", "granularity": "year"}, "2025-01", 1703),
    "ranged": (
        "id",
        {"data_type": "int64", "range": {"start": 0, "end": 5000, "interval": 100}},
        "1900",
        101,
    ),
    "ingested": (
        "seen",
        {"data_type": "timestamp", "time_ingestion_partitioning": True},
        "2026-03-01 00:00:00+00:00",
        7,
    ),
}
UNIQUE_ID = [{"name": "id", "data_tests": ["unique", "not_null"]}]


def incremental(**partition_by):
    partition_by = {"field": "part"} | partition_by
    return f"{{{{ config(materialized='incremental', partition_by={partition_by}) }}}}\n"


def nested(city="'Oslo'", n="id"):
    payer = f"if(id = 1, null, struct({city} as city, id as code))"
    return f"select id, {payer} as payer, [struct({n} as n)] as lines {FROM_EVENTS}"


NESTED = {
    "config": {"materialized": "table", "contract": {"enforced": True}},
    "columns": [
        {"name": "id", "data_type": "int64"},
        {"name": "lines", "data_type": "array"},
        {"name": "lines.n", "data_type": "int64", "constraints": [{"type": "not_null"}]},
        {"name": "payer.code", "data_type": "int64", "data_tests": ["unique"]},
        {"name": "payer.city", "data_type": "string", "constraints": [{"type": "not_null"}]},
    ],
}
MODELS = {
    **{
        name: (f"{incremental(**by)} select id, {column} as part {FROM_EVENTS}", {})
        for name, (column, by, *_) in WINDOWS.items()
    },
    "guarded_parent": (incremental() + "select id, part from {{ ref('monthly') }}", {}),
    "nested": (nested(), NESTED),
    "nested_null_in_array": (nested(n="nullif(id, 7)"), NESTED),
    "ingested_child": (
        "select id from {{ ref('ingested') }} where _partitiontime > '2026-01-01'",
        {},
    ),
    "nested_null": (nested("if(id = 7, null, 'Oslo')"), NESTED),
    "nested_retyped": (nested("1"), NESTED),
    "header": (
        "{{ config(sql_header='create temp function half(x int64) as (div(x, 2));') }}\n"
        f"select half(id) as id {FROM_EVENTS}",
        {"config": {"materialized": "table"}},
    ),
    "keyed": (
        f"select id {FROM_EVENTS}",
        {
            "config": NESTED["config"],
            "columns": [{"name": "id", "data_type": "int64", "constraints": [{"type": "unique"}]}],
        },
    ),
    "misspelt": (f"select\n  id,\n  sen\n{FROM_EVENTS}", {}),
    "asks": (
        "{% set found = run_query('select max(id) from ' ~ source('raw', 'events')) %}\n"
        "select {{ found[0][0] if execute else 0 }} as id",
        {},
    ),
}


@pytest.fixture(scope="module")
def server():
    with FakeBigQuery() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        server.add_table("raw.events", EVENTS)
        server.add_table("marts.fees", "SELECT 1 AS id")
        for name, (column, *_) in WINDOWS.items():
            part = "_PARTITIONTIME" if name == "ingested" else "part"
            server.add_table(
                f"marts.{name}",
                f"SELECT id, {column} AS {part} FROM `acme-prod`.raw.events",
                partition_by=part,
                require_partition_filter=True,
            )
        yield server


@pytest.fixture(scope="module")
def workspace(server, tmp_path_factory):
    entries = [
        {
            "name": name,
            "meta": {"grain": ["id", "part"] if name in WINDOWS else ["id"]},
            "columns": UNIQUE_ID,
        }
        | entry
        for name, (_, entry) in MODELS.items()
    ]
    sources = [{"name": "raw", "tables": [{"name": "events"}]}]
    outputs = {"prod": server.profile(maximum_bytes_billed=10**15)}
    files = {f"models/{name}.sql": sql for name, (sql, _) in MODELS.items()} | {
        "dbt_project.yml": "name: shapes\nprofile: shapes\n"
        "flags: {warn_error_options: {error: [ConstraintNotSupported]}}",
        "profiles.yml": yaml.safe_dump({"shapes": {"target": "prod", "outputs": outputs}}),
        "models/models.yml": yaml.safe_dump({"models": entries, "sources": sources}),
    }
    folder = write(tmp_path_factory.mktemp("shapes"), files)
    with open_working_tree(Settings(project_dir=folder)) as workspace:
        yield workspace


@pytest.fixture
def check_all(server, workspace):
    def check_all(*names, now=NOW, **settings):
        settings = SandboxPolicy(**{"partitions_to_test": 2} | settings)
        policy = workspace.policy.model_copy(update={"sandbox": settings})
        opened, run = replace(workspace, policy=policy), SandboxRun("rehearsal", uuid4().hex, now)
        runs = {f"model.shapes.{name}": run for name in names}
        with authorise(opened, runs) as warehouse:
            boxes = Sandboxes.compile(opened, warehouse, RunRequest(), runs)
            models = [(boxes.project.models[key], ()) for key in runs]
            judged = boxes.after(Runner(boxes.project, policy, ["sandbox"]), models, None)
            return [gate for _, [gate] in judged]

    return check_all


@pytest.fixture
def check(check_all):
    return lambda name, **options: check_all(name, **options)[0]


def test_dbt_queries_only_as_a_checked_identity_and_on_the_models_bill(server, check):
    before = len(server.jobs)
    server.iam.grant(READER, "dataEditor", "acme-prod.marts")
    refused = check("asks")
    server.iam.revoke(READER, "dataEditor", "acme-prod.marts")
    assert (refused.reason_code, server.jobs[before:]) == ("writable_identity", [])

    gate = check("asks")
    asked, script = server.jobs[before:]
    assert (gate.status, asked.member) == ("passed", READER)
    assert "select 2000 as id" in script.sql
    caps = [int(job.configuration["query"]["maximumBytesBilled"]) for job in (asked, script)]
    assert caps == [2_000_000_000, 2_000_000_000 - asked.billed]
    assert gate.sandbox.bytes_billed == asked.billed + script.billed


@pytest.mark.parametrize("name", WINDOWS)
def test_the_window_is_two_partitions_in_the_policys_zone(check, name):
    *_, start, rows = WINDOWS[name]
    gate = check(name, time_zone="Asia/Tokyo")
    assert (gate.status, gate.findings) == ("passed", ()), gate.reason
    assert gate.sandbox.window.start.startswith(start)
    assert (gate.sandbox.rows, gate.sandbox.comparison.differences) == (rows, [])


def test_the_newest_partition_of_a_large_table_is_cheap_to_find(server, check, monkeypatch):
    monkeypatch.setattr(server.storage.tables["acme-prod.marts.daily"], "bytes_per_value", MIB)
    gate = check("daily")
    assert gate.status == "passed", gate.reason
    assert gate.sandbox.jobs[0].bytes_billed < 40 * MIB


def test_a_stale_table_still_gives_its_newest_partition(check):
    gate = check("daily", now=NOW.replace(month=5))
    assert [finding.rule for finding in gate.findings] == ["stale_data"]
    assert gate.sandbox.window.start.startswith("2026-03-01")


def test_the_window_satisfies_a_parent_that_requires_a_partition_filter(check):
    gate = check("guarded_parent")
    assert (gate.status, gate.sandbox.rows) == ("passed", 7), gate.reason


def test_a_parents_column_that_became_a_pseudocolumn_is_not_waited_for(check):
    gate = check("ingested_child")
    assert gate.status == "passed", gate.reason


def test_nested_columns_work_in_contracts_and_tests(check):
    gate = check("nested")
    assert (gate.status, [test.status for test in gate.tests]) == ("passed", ["pass"])
    broken = {"nested_null": "city", "nested_null_in_array": " n ", "nested_retyped": "payer"}
    for model, name in broken.items():
        [finding] = check(model).findings
        assert (finding.rule, name in finding.message) == ("contract_mismatch", True), finding


def test_a_headers_function_runs_and_a_failing_test_has_its_sample(check):
    [failed] = [test for test in check("header").tests if test.status == "fail"]
    assert (failed.failures, len(failed.sample.rows)) == (999, 5)


def test_a_misspelt_column_fails_on_its_line_for_free(check):
    gate = check("misspelt")
    assert [(finding.rule, finding.line) for finding in gate.findings] == [("build", 3)]
    assert gate.sandbox.jobs == ()


def test_the_projects_flags_make_an_error_of_a_constraint_that_bigquery_lacks(check):
    [finding] = check("keyed").findings
    assert "unique is not supported by bigquery" in finding.message


def test_a_model_that_reads_over_half_the_cap_is_tested(server, check, monkeypatch):
    events = server.storage.tables["acme-prod.raw.events"]
    monkeypatch.setattr(events, "bytes_per_value", 1100 * MIB // 2000)
    gate = check("nested")
    assert gate.status == "passed", gate.reason
    assert 1100 * MIB <= gate.sandbox.bytes_billed < 1200 * MIB


def test_over_the_cap_the_gate_is_inconclusive_and_no_script_is_sent(server, check):
    before = len(server.jobs)
    gate = check("nested", max_bytes_billed=15 * MIB)
    assert (gate.status, gate.reason_code) == ("inconclusive", "over_cap")
    assert "acme-prod.raw.events" in gate.reason
    assert len(server.jobs) == before


def test_a_runs_models_go_at_once_up_to_the_policys_bound(server, check_all, monkeypatch):
    names = ("nested", "header", "asks", "ingested_child", "guarded_parent")
    most = 0

    def watch():
        """Jobs stay running until four are, so the test ends only if four go at once."""
        nonlocal most
        most = max(most, sum(job.state == "RUNNING" for job in server.jobs))
        if most >= 4:
            server.release()

    monkeypatch.setattr(server, "hold_jobs_with", "CREATE TEMP TABLE")
    monkeypatch.setattr(server, "after_each_call", watch)
    gates = check_all(*names, timeout_seconds=30)
    assert most == 4
    assert all(gate.tests for gate in gates)
