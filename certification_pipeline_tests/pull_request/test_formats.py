"""What GitHub reads, judged by tools that are not ours where they are present."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from certification_pipeline.errors import Inconclusive
from certification_pipeline.render import sarif
from certification_pipeline.report import Finding, GateResult, Report, Result
from certification_pipeline.rules import all_rules
from certification_pipeline_tests.support import ROOT, commit

ACTION = (ROOT / "action.yml").read_text()
MANUAL = (ROOT / "docs/pull-requests.md").read_text()
IN_CI = "CI" in os.environ  # where a missing tool is a failure
WAIVER = {"reason": "Until March.", "approver": "controller@example.com", "expires": "2026-03-31"}


@pytest.fixture
def log():
    """Every rule, a team's own on an odd path, a waiver and an outage."""
    findings = [
        Finding(rule=rule.id, severity="error", message="No [link](x) or {0}.")
        for rule in all_rules().values()
    ]
    findings += [
        Finding(rule="money_is_exact", severity="error", message="No.", path="é #.yml", line=7),
        Finding(rule="owner", severity="warning", message="No.", path="waived.yml", waiver=WAIVER),
    ]
    outage = Inconclusive("catalog_timeout", "No answer.")
    gates = (GateResult.judge("static", findings), GateResult.judge("catalog", doubt=outage))
    result = Result(
        subject="model.a.fees", path="fees.sql", verdict="failed", mode="rehearsal", gates=gates
    )
    return json.loads(sarif.log(Report(results=(result,)), "dbt/"))


def test_sarif_places_each_finding_that_is_not_waived_and_hides_no_outage(log):
    (run,) = log["runs"]
    places = {
        (place["artifactLocation"]["uri"], place["region"]["startLine"])
        for result in run["results"]
        for place in [result["locations"][0]["physicalLocation"]]
    }
    assert places == {("dbt/fees.sql", 1), ("dbt/%C3%A9%20%23.yml", 7)}
    assert r"No \[link\](x) or {{0}}." in [result["message"]["text"] for result in run["results"]]
    assert run["invocations"][0]["executionSuccessful"] is False


@pytest.mark.skipif(not (IN_CI or os.environ.get("SARIF_SCHEMA")), reason="SARIF_SCHEMA is not set")
def test_sarif_meets_its_schema(log):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_bytes())
    validator = jsonschema.validators.validator_for(schema)(schema)
    assert not [error.message for error in validator.iter_errors(log)]
    assert not validator.is_valid(log | {"version": "1"})


def test_the_manual_lists_every_input():
    assert not [name for name in yaml.safe_load(ACTION)["inputs"] if f"`{name}`" not in MANUAL]


@pytest.mark.skipif(not (IN_CI or shutil.which("actionlint")), reason="actionlint is not installed")
def test_actionlint_accepts_the_action_and_the_manuals_workflow(tmp_path):
    action = yaml.safe_load(ACTION)
    # actionlint reads only a workflow's steps, so the action's are also given as one.
    steps = {
        "on": {"workflow_call": {"inputs": {n: {"type": "string"} for n in action["inputs"]}}},
        "jobs": {"action": {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}},
    }
    example = re.search(r"(?s)```yaml\n(.*?)```", MANUAL)[1]
    files = {
        "action.yml": ACTION,
        ".github/workflows/steps.yml": yaml.safe_dump(steps),
        ".github/workflows/example.yml": example.replace("OWNER/certification-pipeline@REF", "./"),
    }
    commit(tmp_path, "Start", files)
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
