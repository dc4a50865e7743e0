"""The commands that the benchmarks time, and the inputs that they share."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import synthetic
from measuring import BIN, RUNTIME, Cost, cost

_scratch = TemporaryDirectory(prefix="certify-bench-")
SCRATCH = Path(os.environ.get("BENCH_DIR") or _scratch.name).resolve()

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
DIFF = ("diff", "--base", "main")

certify = partial(cost, BIN / "certify")
python = partial(cost, sys.executable, "-c")
_edits = count()


def made_once(make: Callable[..., object]) -> Callable[..., Path]:
    """`make` fills a folder, which is named for its other arguments."""

    def folder_of(*sizes: int) -> Path:
        folder = SCRATCH / "-".join(map(str, (make.__name__, *sizes)))
        if not (is_whole := folder.with_suffix(".done")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder, *sizes)
            is_whole.touch()
        return folder

    return folder_of


@made_once
def built(folder: Path, models: int = synthetic.BATCH, tests: int = 10, depth: int = 1) -> None:
    synthetic.after_dbt(synthetic.project(folder, models, tests, depth), "build")


@made_once
def first_built(folder: Path, models: int) -> None:
    synthetic.after_dbt(synthetic.project(folder, models), "run", "--select", f"+{synthetic.FIRST}")


@made_once
def manifest(folder: Path, models: int) -> None:
    synthetic.manifest(built(), models, folder)


@made_once
def with_history(folder: Path, commits: int) -> None:
    synthetic.add_history(shutil.copytree(built(), folder), commits)


fees = made_once(synthetic.fees)


@made_once
def closed_fees(folder: Path, rows: int, columns: int, periods: int) -> None:
    certify("run", cwd=synthetic.fees(folder, rows, columns))
    for back in range(periods):
        certify("close", month(back + 3), cwd=folder)


def month(back: int) -> str:
    today = datetime.now(UTC)
    year, index = divmod(today.year * 12 + today.month - 1 - back, 12)
    return f"{year}-{index + 1:02}"


@contextmanager
def edited(path: Path, old: str, new: str) -> Iterator[None]:
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    try:
        yield
    finally:
        path.write_text(text)


def static_gate(models: int) -> Cost:
    options = ("--manifest", manifest(models) / "manifest.json", "--gate", "static")
    return certify("check", *options, cwd=built())


def cold_run(folder: Path, *models: str) -> Cost:
    return certify("run", *models, cwd=cold(folder))


def cold_run_with_no_comparison(folder: Path) -> Cost:
    return python(_WITH_NO_COMPARISON, "run", cwd=cold(folder))


def diff_of_fees(folder: Path, command: Callable[..., Cost] = certify) -> Cost:
    """The edit moves a seventh of the rows."""
    with edited(folder / synthetic.FEES, "0.021", f"0.03{next(_edits)}"):
        return command(*DIFF, cwd=folder)


def traced(*arguments: str, cwd: Path) -> Cost:
    """With the peak of Python's own heap, which leaves out DuckDB's buffers in the same process."""
    peak = SCRATCH / "heap"
    seconds = python(_TRACING_THE_HEAP, peak, *arguments, cwd=cwd).seconds
    return Cost(seconds, int(peak.read_text()) / 2**20)


def cold(folder: Path) -> Path:
    """With no cache, no ledger and no warm dbt."""
    for state in (folder / ".certify", folder / ".git/certify", *RUNTIME.iterdir()):
        shutil.rmtree(state, ignore_errors=True)
    return folder


def cold_dbt(folder: Path, *arguments: str) -> Cost:
    with TemporaryDirectory() as target:
        return cost(BIN / "dbt", *arguments, "--target-path", target, cwd=folder)


def traceability(commits: int) -> Cost:
    return python(_TRACE, built() / "target" / "manifest.json", cwd=with_history(commits))
