"""The sample project, built and certified once, and copied for each test."""

import shutil

from certification_pipeline.demo.folder import DemoFolder
from certification_pipeline.pipeline.run import RunRequest, run
from certification_pipeline_tests.support import dbt, git, once

ACCRUALS = "fct_fee_accrual_daily"
ACCRUALS_ID = f"model.finance.{ACCRUALS}"
ACCRUALS_SQL = f"models/marts/finance/{ACCRUALS}.sql"
MARTS_YAML = "models/marts/finance/_finance__models.yml"


class Sample(DemoFolder):
    def dbt_run(self, *options):
        dbt(self.path, "run", *options)


def built_sample(folder):
    """With production built, and nothing in the ledger."""
    return _copy(once("built-sample", _build), folder)


def certified_sample(folder):
    return _copy(once("certified-sample", _certify), folder)


def _copy(source, folder):
    return Sample(shutil.copytree(source / "demo", folder / "demo", symlinks=True))


def _build(folder):
    Sample(folder / "demo").build()


def _certify(folder):
    demo = built_sample(folder)
    with (demo.path / "certification.yml").open("a") as policy:  # so that a copy is production too
        policy.write("  production: {database: prod.duckdb}\n")
    git(demo.path, "commit", "--all", "--amend", "--no-edit")
    report = run(demo.settings, RunRequest())
    assert [result.verdict for result in report.results] == ["certified"] * 7, report


def edited(demo, path, old, new):
    """For `write` and `commit`."""
    text = (demo.path / path).read_text()
    assert old in text
    return {path: text.replace(old, new)}
