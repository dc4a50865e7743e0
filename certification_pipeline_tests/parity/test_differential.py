"""Generated models, sound and faulty, get the verdict that `dbt build` gives them.

`make parity` tries every trial, in as many projects as PARITY_SEEDS says. PARITY_TRIALS names some.
"""

import json
import os
import random

import pytest

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.parity.generate import TRIALS, model_files, shared_files
from certification_pipeline_tests.support import commit, dbt, git

SEEDS = [int(seed) for seed in os.environ.get("PARITY_SEEDS", "").split()]
QUICK = 20


def faults_by_dbt(folder):
    """For each model, dbt's words for what went wrong with it or with a test that reads it."""
    # The first makes production. The second is then a night's build, with the incremental SQL.
    first = ["-s", "+config.materialized:incremental", "--resource-types", "model", "seed"]
    for options in first, []:
        done = dbt(folder, "build", "--log-level", "error", *options, check=False)
        assert done.returncode in (0, 1), done.stdout + done.stderr
    parents = json.loads((folder / "target/manifest.json").read_text())["parent_map"]
    faults = {}
    for result in json.loads((folder / "target/run_results.json").read_text())["results"]:
        key = result["unique_id"]
        if result["status"] in ("error", "fail", "skipped"):
            for model in parents[key] if "test." in key else [key]:
                faults.setdefault(model, result["message"] or "skipped")
    return faults


@pytest.mark.parametrize("seed", SEEDS or [0])
def test_a_rehearsal_gives_the_verdict_of_dbt_build(tmp_path, seed):
    every = list(TRIALS) if SEEDS else random.Random(seed).sample(list(TRIALS), QUICK)
    trials = os.environ.get("PARITY_TRIALS", "").split() or every
    commit(tmp_path, "FIN-1: Inputs", shared_files(seed))
    git(tmp_path, "switch", "--create", "trials")
    commit(tmp_path, "FIN-2: Trials", model_files(seed, trials))
    faults = faults_by_dbt(tmp_path)

    done = invoke("run", "--keep-going", "--format", "json", "--project-dir", tmp_path)

    assert done.stdout, done.stderr
    results, disagreements = json.loads(done.stdout)["results"], []
    for result in results:
        gates = {gate["gate"]: gate for gate in result["gates"]}
        fault, sandbox = faults.get(result["subject"]), gates["sandbox"]
        is_false_alarm = not fault and gates["catalog"]["status"] == "failed"
        if is_false_alarm or sandbox["status"] != ("failed" if fault else "passed"):
            gate = gates["catalog"] if is_false_alarm else sandbox
            said = [gate.get("reason"), *(each["message"] for each in gate["findings"])]
            disagreements.append(f"{result['name']}\n  dbt: {fault!r}\n  {gate['status']}: {said}")
    assert len(results) == len(trials)
    assert not disagreements, "\n".join(disagreements)
