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


@cache
def built(models: int = synthetic.BATCH, tests: int = 10, depth: int = 1) -> Path:
    folder = synthetic.project(SCRATCH / f"built-{models}-{tests}-{depth}", models, tests, depth)
    return synthetic.after_dbt("build", folder)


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
    shutil.rmtree(folder / ".certify", ignore_errors=True)
    return cost(BIN / "certify", "run", *models, cwd=folder)


def cold_dbt(folder: Path, *arguments: str) -> Cost:
    with TemporaryDirectory() as target:
        return cost(BIN / "dbt", *arguments, "--target-path", target, cwd=folder)


def traceability(commits: int) -> Cost:
    return python(_TRACE, built() / "target" / "manifest.json", cwd=with_history(commits))


python = partial(cost, sys.executable, "-c")
