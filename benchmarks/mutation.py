"""Fifty mutants of the sample's accruals, beside `dbt build` of that model.

    python benchmarks/mutation.py

Times are CPU seconds of the command and its children, the medians of three rounds.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from measuring import BIN, ENV

from certification_pipeline.demo.folder import DemoFolder

MODEL = "fct_fee_accrual_daily"
MUTANTS = 50


def timed(folder: Path, *command: object) -> tuple[float, subprocess.CompletedProcess[str]]:
    before = os.times()
    done = subprocess.run(command, cwd=folder, env=ENV, capture_output=True, text=True, check=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), done


def one_round(folder: Path, *, cold: bool) -> tuple[float, float]:
    for parse_cache in (".certify", "target") if cold else ():
        shutil.rmtree(folder / parse_cache, ignore_errors=True)
    options = ("--max-mutants", str(MUTANTS), "--format", "json", "--verbose")
    ours, done = timed(folder, BIN / "certify", "mutate", MODEL, *options)
    assert len(json.loads(done.stdout)["models"][0]["mutants"]) == MUTANTS
    assert done.stderr.count("dbt parse took") == 1
    return ours, timed(folder, BIN / "dbt", "build", "--select", MODEL)[0]


if __name__ == "__main__":
    print(f"| Parse caches | {MUTANTS} mutants | One `dbt build` | Ratio |\n|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        demo = DemoFolder(Path(scratch).resolve() / "demo")
        demo.build()
        for name, cold in (("Cold", True), ("Warm", False)):
            rounds = [one_round(demo.path, cold=cold) for _ in range(3)]
            ours, theirs = map(median, zip(*rounds, strict=True))
            print(f"| {name} | {ours:.1f} s | {theirs:.1f} s | {ours / theirs:.2f} |", flush=True)
