"""Whole commands, each beside a peer. dbt-bouncer is installed into build/bouncer."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from time import time_ns

import synthetic
import work
import yaml
from measuring import Cost, chosen, cost, side_by_side

from certification_pipeline.demo.folder import DemoFolder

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
    folder = work.manifest(2000)
    config = yaml.safe_load((HERE / "dbt-bouncer.yml").read_text()) | {"dbt_artifacts_dir": "."}
    (folder / "dbt-bouncer.yml").write_text(yaml.safe_dump(config))
    costs = side_by_side(
        lambda: work.static_gate(2000), lambda: cost(BOUNCER / "bin/dbt-bouncer", "run", cwd=folder)
    )
    yield "Static gate, 2,000 models, a third with Jinja branches", "dbt-bouncer 4.3.0", *costs


def _after_an_edit(folder: Path, *models: str) -> Cost:
    with (folder / f"models/marts/{synthetic.FIRST}.sql").open("a") as file:
        file.write(f"-- {time_ns()}\n")
    synthetic.git(folder, "commit", "--quiet", "--all", "--message", "FIN-2 Edit")
    return work.certify("run", *models, cwd=folder)


def _runs(what: str, models: list[str], *peer: str) -> Rows:
    folder = work.built(synthetic.BATCH)
    cold, warm, theirs = side_by_side(
        lambda: work.cold_run(folder, *models),
        lambda: _after_an_edit(folder, *models),
        lambda: work.cold_dbt(folder, *peer),
    )
    yield f"`run` of {what}, cold", f"`dbt {peer[0]}`", cold, theirs
    yield f"`run` of {what} after an edit, warm", f"`dbt {peer[0]}`", warm, theirs


def run_all() -> Rows:
    return _runs("40 models", [], "build")


def run_one() -> Rows:
    return _runs("one model", [synthetic.FIRST], "compile", "--select", synthetic.FIRST)


def diff_one() -> Rows:
    folder, model = work.first_built(400), synthetic.FIRST

    def after_an_edit() -> Cost:
        with work.edited(folder / f"models/marts/{model}.sql", "* 1.0", f"* 1.{time_ns() % 10**6}"):
            return work.certify(*work.DIFF, cwd=folder)

    after_an_edit()
    costs = side_by_side(after_an_edit, lambda: work.cold_dbt(folder, "compile", "--select", model))
    yield "`diff` of one edited model in 400, warm", "`dbt compile`", *costs


@work.made_once
def sample(folder: Path) -> None:
    DemoFolder(folder).build()


def mutate() -> Rows:
    folder, model, report = sample(), "fct_fee_accrual_daily", work.SCRATCH / "mutants.json"
    command = ("mutate", model, "--max-mutants", 50, "--format", "json", "--output", report)
    cold, warm, theirs = side_by_side(
        lambda: work.certify(*command, cwd=work.cold(folder)),
        lambda: work.certify(*command, cwd=folder),
        lambda: work.cold_dbt(folder, "build", "--select", model),
    )
    assert len(json.loads(report.read_text())["models"][0]["mutants"]) == 50
    yield "`mutate`, 50 mutants of a sample model, cold", "`dbt build`", cold, theirs
    yield "`mutate`, 50 mutants of a sample model, warm", "`dbt build`", warm, theirs


@work.made_once
def unreconciled(folder: Path) -> None:
    path = shutil.copytree(work.built(), folder) / "certification.yml"
    policy = yaml.safe_load(path.read_text())
    policy["certification"]["production"] = {"reconcile": "off"}
    path.write_text(yaml.safe_dump(policy))
    synthetic.git(folder, "commit", "--quiet", "--all", "--message", "FIN-2 Do not reconcile")


def reconciling() -> Rows:
    folder, off = work.built(), unreconciled()
    costs = side_by_side(
        lambda: work.cold_run(folder), lambda: work.cold_run_with_no_comparison(off)
    )
    yield "`run`, 40 models", "The same, with no comparison to production", *costs


def diff_large() -> Rows:
    folder = work.fees(DIFF_ROWS, 5)

    def built_twice() -> Cost:
        first, second = (work.cold_dbt(folder, "run") for _ in range(2))
        return Cost(first.seconds + second.seconds, max(first.megabytes, second.megabytes))

    cold, warm, theirs = side_by_side(
        lambda: work.diff_of_fees(work.cold(folder)), lambda: work.diff_of_fees(folder), built_twice
    )
    yield f"`diff` of one model of {DIFF_ROWS:,} rows, cold", "`dbt run` twice", cold, theirs
    yield f"`diff` of one model of {DIFF_ROWS:,} rows, warm", "`dbt run` twice", warm, theirs


def diff_heap() -> Rows:
    folders = (work.cold(work.fees(rows, 5)) for rows in (DIFF_ROWS, DIFF_ROWS // 10))
    costs = (work.diff_of_fees(folder, work.traced) for folder in folders)
    yield "That `diff`, traced for the peak of Python's heap", "a tenth of the rows", *costs


def traceability() -> Rows:
    costs = side_by_side(
        lambda: work.traceability(5000),
        lambda: cost("git", "log", "--name-only", cwd=work.with_history(5000)),
    )
    yield "Traceability, 40 models over 5,000 commits", "`git log --name-only`", *costs


@work.made_once
def untested(folder: Path, models: int) -> None:
    synthetic.project(folder, models, tests=0)


def definitions() -> Rows:
    folder = work.cold(untested(2000))
    first = work.python(_OURS + _LOAD, cwd=folder)
    for state in (folder / ".git/certify", *folder.glob(".certify/*/")):
        if state.name != "parses":
            shutil.rmtree(state)
    parsed = work.python(_OURS + _LOAD, cwd=folder)
    later, bare = side_by_side(
        lambda: work.python(_OURS + _LOAD, cwd=folder), lambda: work.python(_BARE + _LOAD)
    )
    yield "Dagster's first load of 2,000 models, cold", "bare assets", first, bare
    yield "The same with dbt's parse kept, and a new ledger", "bare assets", parsed, bare
    yield "A later load", "bare assets", later, bare


MEASURES = {
    each.__name__: each
    for each in (
        *(run_one, run_all, diff_one, static, mutate),
        *(reconciling, diff_large, diff_heap, traceability, definitions),
    )
}

if __name__ == "__main__":
    names = chosen(MEASURES, __doc__)
    print("| Work | Beside | Ours | Theirs | Ratio of times |\n|---|---|---|---|---|")
    for name in names:
        for what, peer, ours, theirs in MEASURES[name]():
            ratio = ours.seconds / theirs.seconds
            print(f"| {what} | {peer} | {ours} | {theirs} | {ratio:.2f} |", flush=True)
