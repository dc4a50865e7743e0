import pytest

from certification_pipeline_tests.fakes.datahub import DataHub
from certification_pipeline_tests.ledger.story import Story
from certification_pipeline_tests.publish.scene import TABLES


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db")
    story.head(fct_fees="a", rpt_fees="a")
    with story.ledger:
        yield story


@pytest.fixture
def hub():
    with DataHub(TABLES) as hub:
        yield hub
