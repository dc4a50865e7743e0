import pytest

from certification_pipeline_tests.warehouses import sites


@pytest.fixture(scope="module")
def site(postgres):
    return sites.Postgres(postgres)


@pytest.fixture
def fees(site):
    """A table of 20 rows, made anew."""
    site.load("fees", f"SELECT id FROM {sites.series(1, 20)}")
    return site.fees
