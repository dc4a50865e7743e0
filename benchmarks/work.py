"""The commands that the benchmarks time, and the inputs that they share."""

import shutil
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import synthetic
from measuring import BIN, Cost, cost

_scratch = TemporaryDirectory(prefix="certify-bench-")
SCRATCH = Path(_scratch.name).resolve()

# The command line would start dbt, whose parse would hide the gate.
_TRACE = """
import sys
from pathlib import Path
from certification_pipeline.gates.traceability import check_models
from certification_pipeline.policy import default_policy
from certification_pipeline.project.git import Repository
from certification_pipeline.project.manifest import load_manifest
project, repository = load_manifest(Path(sys.argv[1]), Path.cwd()), Repository(Path.cwd())
models = project.under(["models/marts/**"])
head = repository.resolve("HEAD")
results = check_models(project, models, default_policy(), repository, head, {})
assert all(result.status == "passed" and len(result.commits) > 20 for result in results.values())
"""
# `reconcile: off` still compares the rows, to report the totals.
_WITH_NO_COMPARISON = """
from unittest.mock import patch
from certification_pipeline.cli import main
with patch("certification_pipeline.gates.sandbox.production.reconciliation.Reconciler.probes", ()):
    main()
"""
_TRACING_THE_HEAP = """
import pathlib, sys, tracemalloc
from certification_pipeline.cli.app import app
tracemalloc.start()
assert not app(sys.argv[2:], standalone_mode=False)
pathlib.Path(sys.argv[1]).write_text(str(tracemalloc.get_traced_memory()[1]))
"""
_DIFF = ("diff", "--base", "main")


@cache
def built(models: int = synthetic.BATCH, tests: int = 10, depth: int = 1) -> Path:
    folder = synthetic.project(SCRATCH / f"built-{models}-{tests}-{depth}", models, tests, depth)
    return synthetic.after_dbt("build", folder)


@cache
def changed_fees(rows: int) -> Path:
    return synthetic.changed_fees(SCRATCH / f"fees-{rows}", rows)


@cache
def manifest(models: int) -> Path:
    return synthetic.manifest(built(), models, SCRATCH / f"manifest-{models}")


@cache
def with_history(commits: int) -> Path:
    folder = shutil.copytree(built(), SCRATCH / f"history-{commits}")
    synthetic.add_history(folder, commits)
    return folder


def static_gate(models: int) -> Cost:
    options = ("--manifest", manifest(models), "--gate", "static")
    return cost(BIN / "certify", "check", *options, cwd=built())


def cold_run(folder: Path, *models: str) -> Cost:
    return cost(BIN / "certify", "run", *models, cwd=_cold(folder))


def cold_run_with_no_comparison(folder: Path) -> Cost:
    return python(_WITH_NO_COMPARISON, "run", cwd=_cold(folder))


def cold_diff(rows: int) -> Cost:
    return cost(BIN / "certify", *_DIFF, cwd=_cold(changed_fees(rows)))


def heap_of_diff(rows: int) -> Cost:
    """With the peak of Python's own heap, which leaves out DuckDB's buffers in the same process."""
    peak = SCRATCH / "heap"
    traced = python(_TRACING_THE_HEAP, peak, *_DIFF, cwd=_cold(changed_fees(rows)))
    return Cost(traced.seconds, int(peak.read_text()) / 2**20)


def _cold(folder: Path) -> Path:
    """With no cache and no ledger."""
    for state in (".certify", ".git/certify"):
        shutil.rmtree(folder / state, ignore_errors=True)
    return folder


def cold_dbt(folder: Path, *arguments: str) -> Cost:
    with TemporaryDirectory() as target:
        return cost(BIN / "dbt", *arguments, "--target-path", target, cwd=folder)


def traceability(commits: int) -> Cost:
    return python(_TRACE, built() / "target" / "manifest.json", cwd=with_history(commits))


python = partial(cost, sys.executable, "-c")
