"""The sandbox through the real command, beside what dbt itself says."""

import hashlib
import json
import shutil

import pytest

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import CASES, commit, dbt, git

ODD_TESTS = """
models:
  - name: fct_odd
    config: {meta: {owner: odd@example.com}}
    columns:
      - name: fee_usd
        data_tests:
          - not_null: {name: limited, config: {limit: 2}}
          - not_null: {name: filtered, config: {where: "fee_id <= 2"}}
          - not_null: {name: shouted, config: {severity: WARN}}
          - not_null: {name: stored, config: {store_failures: true}}
          - not_null: {name: tolerant, config: {error_if: ">= 100", warn_if: ">= 50"}}
          - not_null: {name: summed, config: {fail_calc: "sum(1)"}}
      - name: fee_id
        data_tests:
          - not_null: {name: summed_over_nothing, config: {fail_calc: "sum(1)"}}
          - unique: {name: wants_failures, config: {error_if: "= 0"}}
      - name: no_such_column
        data_tests: [not_null: {name: broken}]
"""
ODD = {
    "models/marts/fct_odd.sql": "select fee_id, if(fee_id <= 5, null, fee_usd) as fee_usd"
    " from {{ ref('stg_fees') }}",
    "models/marts/_odd.yml": ODD_TESTS,
    "tests/ends_oddly.sql": "select * from {{ ref('fct_odd') }} where fee_id = 1 -- the end",
}


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox") / "project"
    shutil.copytree(CASES / "sandbox", folder)
    commit(folder, "FIN-1 Start", {".gitignore": "*.duckdb\ntarget/\nlogs/\n.user.yml\n"} | ODD)
    dbt(folder, "run")
    shutil.copytree(folder / "change", folder, dirs_exist_ok=True)
    commit(folder, "FIN-2 Change")
    return folder


@pytest.fixture(scope="module")
def results(changed):
    def files():
        kept = [changed / "prod.duckdb", *(changed / "target").rglob("*.json")]
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in kept}

    before = files()
    done = invoke("run", "--format", "json", "--project-dir", changed)
    assert done.exit_code == 1, done.stderr
    assert files() == before
    assert git(changed, "status", "--porcelain") == ""
    return {result["subject"]: result for result in json.loads(done.stdout)["results"]}


def outcomes(results):
    return {
        test["test"]: {"model": subject, "status": test["status"], "failures": test["failures"]}
        for subject, result in results.items()
        for gate in result["gates"]
        for test in gate.get("tests", ())
    }


def test_the_cases_give_their_expected_answers(results):
    expected = json.loads((CASES / "sandbox" / "expected.json").read_text())
    cases = {key: result for key, result in results.items() if not key.endswith("fct_odd")}
    assert {key: result["verdict"] for key, result in cases.items()} == expected["verdicts"]
    assert outcomes(cases) == expected["tests"]
    reasons = {
        gate.get("reason_code") for gate in cases["model.billing.fct_within_thresholds"]["gates"]
    }
    assert "waiting_for_production" in reasons


def test_status_and_count_are_those_of_dbt_test(results, changed, tmp_path):
    copy = shutil.copytree(changed, tmp_path / "copy")
    dbt(copy, "test", "--select", "fct_odd", check=False)
    theirs = {
        result["unique_id"]: (result["status"], result["failures"])
        for result in json.loads((copy / "target" / "run_results.json").read_text())["results"]
    }
    ours = outcomes({"odd": results["model.billing.fct_odd"]})
    assert len(theirs) == 10
    assert {key: (test["status"], test["failures"]) for key, test in ours.items()} == theirs
