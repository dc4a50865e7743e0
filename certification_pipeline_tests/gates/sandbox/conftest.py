import pytest

from certification_pipeline_tests.gates.sandbox.bench import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
