import pytest

from certification_pipeline_tests.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")
