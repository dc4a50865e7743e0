"""The sandbox gate's own queries, from a model and its production to a verdict."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from certification_pipeline.compare.kinds import Kind
from certification_pipeline.gates import sandbox
from certification_pipeline.gates.sandbox.window import TimeColumn, without_newest
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import (
    Column,
    CompiledUnitTest,
    DataTest,
    Model,
    Node,
    Partitioning,
    UnitTest,
)
from certification_pipeline.redaction import MASK
from certification_pipeline.warehouses.base import Plan, Probe, Table
from certification_pipeline_tests.warehouses.sites import SCHEMA, assignment, union

NOW = datetime(2026, 3, 31, 12, tzinfo=UTC)
MODEL, RAW = "model.suite.daily", "source.suite.raw.fees"
DAILY = f"{SCHEMA}.daily"
SOUND = (
    "SELECT id, CAST(CONCAT('2026-03-', CAST(id + 11 AS STRING)) AS DATE) AS day, fee,"
    f" CAST(id AS FLOAT64) AS rate FROM {SCHEMA}.fees"
)
NOT_NULL = DataTest(
    "test.suite.not_null",
    "not_null",
    generic="not_null",
    column="fee",
    where="id > 0",
    parents=(MODEL,),
    raw_sql=f"SELECT id FROM (SELECT * FROM {DAILY} WHERE id > 0) dbt_subquery WHERE fee IS NULL",
)
COMPLETE = DataTest(
    "test.suite.complete",
    "complete",
    parents=(MODEL, RAW),
    raw_sql=f"SELECT id FROM {SCHEMA}.fees WHERE id NOT IN (SELECT daily.id FROM {DAILY})",
)
UNIT = UnitTest("unit_test.suite.rule", "rule")


def check(site, sql, production, actual="1.50"):
    site.load("daily", production)
    measures = tuple(Column(name, meta={"additivity": "additive"}) for name in ("fee", "rate"))
    model = Model(MODEL, "daily", site.relation("daily"), parents=(RAW,), raw_sql=sql)
    model = replace(
        model,
        materialized="incremental",
        partitioning=Partitioning("day"),
        meta={"grain": ["id"]},
        columns=measures,
        tests=(NOT_NULL, COMPLETE),
        unit_tests=(UNIT,),
    )
    given, expected = (site.sql(f"SELECT NUMERIC '{fee}' AS fee") for fee in (actual, "1.50"))
    project = Project(
        "suite",
        site.dialect,
        {MODEL: model, RAW: Node(RAW, "raw.fees", site.relation("fees"))},
        compiled={MODEL: site.sql(sql)}
        | {test.unique_id: site.qualified(test.raw_sql) for test in model.tests},
        unit_tests={UNIT.unique_id: CompiledUnitTest(given, expected, ("fee",))},
    )
    with site.warehouse() as warehouse:
        run = sandbox.SandboxRun("certification", assignment().run_id, NOW)
        return sandbox.check(model, project, Policy(applies_to=["**"]), warehouse, run)


def test_a_sound_model_holds_every_claim(site):
    gate = check(site, SOUND, SOUND)

    assert (gate.reason, gate.findings, gate.status, gate.sandbox.rows) == (None, (), "passed", 7)
    assert gate.sandbox.window.start == "2026-03-25"
    assert [test.status for test in gate.tests] == ["pass"] * 3
    assert gate.sandbox.claims["reconciled"] == "held"
    assert set(gate.sandbox.claims.values()) == {"held"}


def test_each_fault_of_the_code_and_of_the_table_is_found(site):
    code = (
        f"{SOUND} WHERE id > 1 UNION ALL SELECT 20, DATE '2026-03-30', NULL, CAST('NaN' AS FLOAT64)"
    )
    table = f"{SOUND} WHERE id <> 5 UNION ALL {SOUND} WHERE id = 19"

    gate = check(site, code, table, actual="1.51")

    assert sorted(finding.rule for finding in gate.errors) == [
        "data_test",
        "data_test",
        "grain",
        "non_finite_measure",
        "production_grain",
        "unit_test",
    ]
    samples = {test.name: test.sample.rows for test in gate.tests if test.sample}
    assert samples == {"not_null": (("20",),), "complete": ((MASK,),)}
    assert gate.sandbox.production_sample.rows == (("19", "2"),)
    assert gate.sandbox.claims.get("reconciled") != "held"


@pytest.mark.parametrize(
    ("granularity", "older"), [("hour", 4), ("day", 3), ("month", 2), ("year", 1)]
)
def test_the_newest_partition_is_told_by_the_wall_clock(site, session, granularity, older):
    times = ["2025-12-31 14:59", "2026-02-28 14:59", "2026-02-28 15:00", "2026-03-30 15:00"]
    rows = union(*(f"TIMESTAMP '{time}:00+00' AS seen" for time in [*times, "2026-03-30 16:00"]))
    table = Table("certify__times", site.sql(rows))
    column = TimeColumn("seen", site.dialect, Kind.INSTANT, granularity, "Asia/Tokyo")
    condition = without_newest(column, 1, table.name, NOW)
    probe = Probe(f"SELECT COUNT(*) AS n FROM {table.name} WHERE {condition}")

    assert session.run(Plan((table,), (probe,)))[probe].row["n"] == older
