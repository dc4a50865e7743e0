import pytest

from certification_pipeline_tests.shop import Shop, replay_dbt


@pytest.fixture
def shop(tmp_path, monkeypatch):
    replay_dbt(monkeypatch)
    return Shop(tmp_path / "shop")
