import shutil
from pathlib import Path

import pytest

from certification_pipeline_tests.support import write


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """The URL of a copy. The project around it has no repository, so no new head is seen."""
    monkeypatch.chdir(write(tmp_path, {"dbt_project.yml": "name: shop\n"}))
    return f"sqlite:///{shutil.copy(Path(__file__).with_name('ledger.db'), tmp_path)}"
