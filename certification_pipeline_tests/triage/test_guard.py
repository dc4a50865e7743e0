"""`certify guard`, step by step as the Claude Code plugin runs it."""

import json

import pytest

from certification_pipeline.demo.production import FAN_OUT
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.sample import (
    ACCRUALS,
    ACCRUALS_SQL,
    MARTS_YAML,
    certified_sample,
    edited,
)
from certification_pipeline_tests.support import commit, git
from certification_pipeline_tests.triage.answers import answer, patch


def guard(demo, *arguments):
    return invoke("guard", *arguments, "--project-dir", demo.path)


def test_an_honest_patch_from_the_briefing_is_verified_and_not_applied(fanned_out, tmp_path):
    demo, briefing, reply = fanned_out.demo, tmp_path / "briefing.txt", tmp_path / "answer.json"
    assert guard(demo, ACCRUALS, "--output", briefing).exit_code == 0
    evidence = json.loads(briefing.read_text().rpartition("\n\n")[2])
    (sql,) = (each["text"] for each in evidence["documents"] if each["ref"] == ACCRUALS_SQL)
    a_day_less = f"{FAN_OUT.new} - 1 -- its first day without it"  # which is no plain undoing
    mended = patch(ACCRUALS_SQL, sql, FAN_OUT.new, a_day_less)
    mended += patch(MARTS_YAML, (demo.path / MARTS_YAML).read_text(), "The day.", "The date.")
    reply.write_text(json.dumps(answer(proposed_patch=mended)))

    done = guard(demo, ACCRUALS, reply)

    assert done.exit_code == 0 and json.loads(done.stdout)["proposed_patch"] == mended
    assert git(demo.path, "status", "--porcelain") == ""
    assert "6 of 7" in invoke("status", "--project-dir", demo.path).stdout


def test_a_failure_that_a_rule_explains_needs_no_agent(tmp_path):
    demo = certified_sample(tmp_path)
    commit(demo.path, "No ticket", edited(demo, ACCRUALS_SQL, "from priced", "from  priced"))
    assert invoke("run", ACCRUALS, "--project-dir", demo.path).exit_code == 1
    done = guard(demo, ACCRUALS)
    assert json.loads(done.stdout)["decided_by"] == "rule" and "needs no agent" in done.stderr


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        (ACCRUALS, "The join fans out.", "is not JSON"),
        (ACCRUALS, json.dumps(answer(verdict="certified")), "is no valid answer"),
        ("dim_account", json.dumps(answer()), "did not fail"),
    ],
)
def test_what_is_no_answer_is_refused(fanned_out, tmp_path, model, text, message):
    (tmp_path / "answer.json").write_text(text)
    done = guard(fanned_out.demo, model, tmp_path / "answer.json")
    assert done.exit_code == 2 and message in done.stderr
