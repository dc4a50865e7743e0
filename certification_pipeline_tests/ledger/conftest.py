import pytest

from certification_pipeline_tests.ledger.postgres import running_postgres
from certification_pipeline_tests.ledger.story import Story


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    return request.getfixturevalue("postgres").emptied_database()


@pytest.fixture
def story(url):
    story = Story(url)
    with story.ledger:
        yield story
