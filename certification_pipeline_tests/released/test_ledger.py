"""A ledger and an export of the first release open whole, and read as they did."""

import csv
import json
from pathlib import Path

import pytest

from certification_pipeline_tests.commands import invoke

EXPORT = Path(__file__).with_name("export")
FREE_TO_DIFFER = {"at", "audited_at", "notes"}


def with_samples_expired(value):
    return value | {"rows": []} if "digest" in value else value


ANSWERS = json.loads(EXPORT.with_name("answers.json").read_text(), object_hook=with_samples_expired)


def answer(ledger, *arguments):
    done = invoke(*arguments, "--ledger", ledger, "--format", "json")
    assert done.exit_code == 0, done
    return json.loads(done.stdout)


def without_new_keys(new, old):
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_keys(new[key], old[key]) for key in old.keys() & new.keys()}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_new_keys, new, old))
    return new


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("command", ANSWERS)
def test_each_command_answers_as_it_did(ledger, command):
    old = {key: value for key, value in ANSWERS[command].items() if key not in FREE_TO_DIFFER}
    assert without_new_keys(answer(ledger, *command.split()), old) == old


def test_the_ledger_continues_its_export_after_new_events(ledger):
    assert invoke("release", "fct_fees", "--reason", "Reviewed.", "--ledger", ledger).exit_code == 0
    (label,) = answer(ledger, "status", "fct_fees")["models"]
    assert label["certified"]
    assert answer(ledger, "audit", "--against", EXPORT)["intact"]


def test_a_new_export_holds_all_that_the_old_one_did(ledger, tmp_path):
    answer(ledger, "audit", "--to", "2026-11-16", "--output", tmp_path / "new")
    old, new = ((f / "events.jsonl").read_text().splitlines() for f in (EXPORT, tmp_path / "new"))
    assert set(old) <= set(new)

    runs = rows(EXPORT / "runs.csv")
    assert without_new_keys(rows(tmp_path / "new/runs.csv"), runs) == runs

    def changes(folder):
        stretches = rows(folder / "timeline.csv")
        return {(s["model"], s["from_utc"], s["certified"], s["reason_code"]) for s in stretches}

    assert changes(EXPORT) <= changes(tmp_path / "new")
