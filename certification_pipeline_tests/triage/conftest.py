import shutil
from dataclasses import dataclass

import pytest

from certification_pipeline.demo.folder import DemoFolder
from certification_pipeline.demo.production import FAN_OUT
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.run import RunRequest, run
from certification_pipeline.pipeline.triage import TriageSteps
from certification_pipeline.triage.case import Case
from certification_pipeline_tests.sample import ACCRUALS, certified_sample
from certification_pipeline_tests.support import commit, once


@dataclass
class FannedOut:
    demo: DemoFolder
    case: Case


@pytest.fixture(scope="session")
def fanned_out(tmp_path_factory):
    """The sample, after the commit that makes a join fan out has failed."""
    folder = shutil.copytree(once("fanned-out", _fail), tmp_path_factory.mktemp("triage") / "copy")
    case = Case.model_validate_json((folder / "case.json").read_text())
    return FannedOut(DemoFolder(folder / "demo"), case)


def _fail(folder):
    demo = certified_sample(folder)
    FAN_OUT.apply(demo.path)
    with (demo.path / "certification.yml").open("a") as policy:
        policy.write("  triage: {agent: true}\n")
    commit(demo.path, FAN_OUT.message)
    [result] = run(demo.settings, RunRequest([ACCRUALS])).results
    with Ledger.of(demo.settings) as ledger:
        case, _ = TriageSteps(demo.settings, ledger).gather(result)
    (folder / "case.json").write_text(case.model_dump_json())
