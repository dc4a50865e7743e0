"""Whole commands, each beside a peer.

    python benchmarks/speed.py [NAME...]

Times are medians of three rounds. dbt-bouncer is installed into build/bouncer. DIFF_ROWS sets the
size of the diff.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import synthetic
import work
import yaml
from measuring import BIN, Cost, cost, side_by_side

HERE = Path(__file__).resolve().parent
BOUNCER = HERE.parent / "build" / "bouncer"
DIFF_ROWS = int(os.environ.get("DIFF_ROWS", 10_000_000))
Rows = Iterator[tuple[str, str, Cost, Cost]]

_LOAD = "\ndefs.get_repository_def().load_all_definitions()"
_OURS = """
from certification_pipeline import build_definitions
defs = build_definitions()
assert len(defs.assets) > 2000"""
_BARE = """
import dagster as dg
def asset(name):
    checks = [dg.AssetCheckSpec(f"check_{n}", asset=name) for n in range(5)]
    return dg.asset(lambda: None, name=name, check_specs=checks)
defs = dg.Definitions([asset(f"model_{n}") for n in range(2000)])"""


def static() -> Rows:
    if not (BOUNCER / "bin" / "dbt-bouncer").exists():
        subprocess.run([sys.executable, "-m", "venv", BOUNCER], check=True)
        subprocess.run([BOUNCER / "bin/pip", "install", "-q", "dbt-bouncer==4.3.0"], check=True)
    folder = work.manifest(2000).parent
    config = yaml.safe_load((HERE / "dbt-bouncer.yml").read_text()) | {"dbt_artifacts_dir": "."}
    (folder / "dbt-bouncer.yml").write_text(yaml.safe_dump(config))
    costs = side_by_side(
        lambda: work.static_gate(2000), lambda: cost(BOUNCER / "bin/dbt-bouncer", "run", cwd=folder)
    )
    yield "Static gate, 2,000 models", "dbt-bouncer 4.3.0", *costs


def run_all() -> Rows:
    folder = work.built()
    costs = side_by_side(lambda: work.cold_run(folder), lambda: work.cold_dbt(folder, "build"))
    yield "`run`, 40 models with ten tests each", "`dbt build`", *costs


def run_one() -> Rows:
    folder, model = shutil.copytree(work.built(), work.SCRATCH / "edited"), synthetic.FIRST
    edits = count()

    def after_an_edit() -> Cost:
        with (folder / f"models/marts/{model}.sql").open("a") as file:
            file.write(f"-- {next(edits)}\n")
        synthetic.git(folder, "commit", "--quiet", "--all", "--message", "FIN-2 Edit")
        return cost(BIN / "certify", "run", model, cwd=folder)

    cold, warm, peer = side_by_side(
        lambda: work.cold_run(folder, model),
        after_an_edit,
        lambda: work.cold_dbt(folder, "compile", "--select", model),
    )
    yield "`run`, one of them", "`dbt compile` of it", cold, peer
    yield "The same after an edit, with state warm", "the cold run", warm, cold


def reconciling() -> Rows:
    folder, off = work.built(), shutil.copytree(work.built(), work.SCRATCH / "unreconciled")
    policy = yaml.safe_load((off / "certification.yml").read_text())
    policy["certification"]["production"] = {"reconcile": "off"}
    (off / "certification.yml").write_text(yaml.safe_dump(policy))
    synthetic.git(off, "commit", "--quiet", "--all", "--message", "FIN-2 Do not reconcile")
    costs = side_by_side(
        lambda: work.cold_run(folder), lambda: work.cold_run_with_no_comparison(off)
    )
    yield "`run`, 40 models", "The same, with no comparison to production", *costs


def diff() -> Rows:
    folder = shutil.copytree(work.changed_fees(DIFF_ROWS), work.SCRATCH / "built-twice")

    def built_twice() -> Cost:
        first, second = (work.cold_dbt(folder, "run") for _ in range(2))
        return Cost(first.seconds + second.seconds, max(first.megabytes, second.megabytes))

    costs = side_by_side(lambda: work.cold_diff(DIFF_ROWS), built_twice)
    yield f"`diff`, one changed model of {DIFF_ROWS:,} rows", "`dbt run` of it, twice", *costs


def diff_memory() -> Rows:
    sizes, beside = (DIFF_ROWS, DIFF_ROWS // 10), "a tenth of the rows"
    yield "`diff`, with the peak of Python's heap", beside, *map(work.heap_of_diff, sizes)
    yield "`diff`, with the peak of its largest process", beside, *map(work.cold_diff, sizes)


def traceability() -> Rows:
    costs = side_by_side(
        lambda: work.traceability(5000),
        lambda: cost("git", "log", "--name-only", cwd=work.with_history(5000)),
    )
    yield "Traceability, 40 models over 5,000 commits", "`git log --name-only`", *costs


def definitions() -> Rows:
    folder = synthetic.project(work.SCRATCH / "definitions", 2000, tests=0)
    first = work.python(_OURS + _LOAD, cwd=folder)
    ours, bare = side_by_side(
        lambda: work.python(_OURS + _LOAD, cwd=folder), lambda: work.python(_BARE + _LOAD)
    )
    yield "Loading the definitions, 2,000 models, head on record", "bare assets", ours, bare
    yield "The first load, in which dbt parses the project", "bare assets", first, bare


_ALL = (static, run_all, run_one, reconciling, diff, diff_memory, traceability, definitions)
MEASURES = {each.__name__: each for each in _ALL}

if __name__ == "__main__":
    print("| Work | Beside | Ours | Theirs | Ratio of times |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or MEASURES:
        for what, peer, ours, theirs in MEASURES[name]():
            ratio = ours.seconds / theirs.seconds
            print(f"| {what} | {peer} | {ours} | {theirs} | {ratio:.2f} |", flush=True)
