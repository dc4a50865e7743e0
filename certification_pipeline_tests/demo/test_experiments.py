"""Damage to the demo's production table that the code knows nothing of."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from certification_pipeline.pipeline import run
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.sample import ACCRUALS, certified_sample

TABLE = f"finance_marts.{ACCRUALS}"


def certify(demo, *models):
    done = invoke("run", *models, "--project-dir", demo.path, "--format", "json")
    return json.loads(done.stdout)["results"]


@pytest.mark.parametrize(
    ("damage", "rules"),
    [
        (f"update {TABLE} set fee_usd = fee_usd * -10", {"production_differs", "production_test"}),
        (f"delete from {TABLE} where client_id > 4", {"production_differs"}),
        (
            f"update {TABLE} set fee_usd = fee_usd * 2 where accrual_date < current_date - 20",
            {"production_differs"},
        ),
    ],
)
def test_a_damaged_table_loses_its_label(tmp_path, damage, rules):
    demo = certified_sample(tmp_path)
    demo.execute(damage)
    [result] = certify(demo, ACCRUALS)
    findings = [finding for gate in result["gates"] for finding in gate["findings"]]
    assert (result["verdict"], result["claims"]["reconciled"]) == ("failed", "broken")
    assert rules <= {finding["rule"] for finding in findings if finding["severity"] == "error"}


def test_an_untouched_demo_is_certified_on_the_next_day(tmp_path, monkeypatch):
    class Tomorrow(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) + timedelta(1)

    demo = certified_sample(tmp_path)
    monkeypatch.setattr(run, "datetime", Tomorrow)
    assert {result["verdict"] for result in certify(demo)} == {"certified"}
