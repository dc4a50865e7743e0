import shutil

import pytest

from certification_pipeline_tests.close.books import Books

EXPOSURE = """\
exposures:
  - {name: fee_report, type: dashboard, owner: {name: CFO}, depends_on: ["ref('fct_fees')"]}
"""


@pytest.fixture(scope="session")
def _certified(tmp_path_factory):
    root = tmp_path_factory.mktemp("deployed")
    books = Books(root / "project", tmp_path_factory.mktemp("keys"))
    books.start({"models/_exposures.yml": EXPOSURE})
    books.answer("run")
    return books, shutil.copytree(books.folder, root / "kept")


@pytest.fixture
def books(_certified):
    """Certified. A ledger knows its database by its path, so it is put back in the same place."""
    books, kept = _certified
    shutil.rmtree(books.folder)
    shutil.copytree(kept, books.folder)
    return books
