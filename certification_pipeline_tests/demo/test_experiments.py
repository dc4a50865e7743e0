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


def test_status_says_as_of_when_the_table_was_what_the_code_gives(tmp_path):
    demo = certified_sample(tmp_path)
    [result] = certify(demo, ACCRUALS)
    [sandbox] = (gate["sandbox"] for gate in result["gates"] if gate["gate"] == "sandbox")
    found = sandbox["reconciliation"]
    scope = f"to {found['last_day']}, as of {found['as_of'][:16].replace('T', ' ')} UTC"
    status = ("status", ACCRUALS, "--project-dir", demo.path)
    [label] = json.loads(invoke(*status, "--format", "json").stdout)["models"]
    assert label["reconciled_scope"].endswith(scope)
    assert f"The table was reconciled {label['reconciled_scope']}." in invoke(*status).stdout
