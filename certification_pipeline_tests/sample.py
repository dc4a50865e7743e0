"""The sample project, built and certified once for each test process, and copied for each test."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

from certification_pipeline.demo.folder import DemoFolder
from certification_pipeline.pipeline.run import RunRequest, run
from certification_pipeline_tests.support import git

ACCRUALS = "fct_fee_accrual_daily"
ACCRUALS_ID = f"model.finance.{ACCRUALS}"
ACCRUALS_SQL = f"models/marts/finance/{ACCRUALS}.sql"
MARTS_YAML = "models/marts/finance/_finance__models.yml"

_kept = tempfile.TemporaryDirectory(prefix="certify-tests-sample-")


@cache
def _certified():
    demo = DemoFolder(Path(_kept.name).resolve() / "demo")
    demo.build()
    with (demo.path / "certification.yml").open("a") as policy:  # so that a copy is production too
        policy.write("  production: {database: prod.duckdb}\n")
    git(demo.path, "commit", "--all", "--amend", "--no-edit")
    report = run(demo.settings, RunRequest())
    assert [result.verdict for result in report.results] == ["certified"] * 7, report
    return demo.path


def certified_sample(folder):
    return DemoFolder(shutil.copytree(_certified(), folder / "demo", symlinks=True))


def edited(demo, path, old, new):
    """For `write` and `commit`."""
    text = (demo.path / path).read_text()
    assert old in text
    return {path: text.replace(old, new)}
