import shutil

import pytest

from certification_pipeline_tests.close.books import MONTH, Books


@pytest.fixture(scope="session")
def _stages(tmp_path_factory):
    """A ledger knows its database by its path, so each test gets the project back in one place."""
    root = tmp_path_factory.mktemp("books")
    books = Books(root / "project", tmp_path_factory.mktemp("keys"))
    books.start()
    books.answer("run")
    shutil.copytree(books.folder, root / "certified")
    books.first_answer = books.answer("close", MONTH, key="ann")
    shutil.copytree(books.folder, root / "closed")

    def restored(stage):
        shutil.rmtree(books.folder)
        shutil.copytree(root / stage, books.folder)
        return books

    return restored


@pytest.fixture
def certified(_stages):
    return _stages("certified")


@pytest.fixture
def closed(_stages):
    """Ann has closed `MONTH`, and nobody has approved it."""
    return _stages("closed")
