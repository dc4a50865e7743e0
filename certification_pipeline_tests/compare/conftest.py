import duckdb
import pytest

from certification_pipeline_tests.compare.engines import BigQuery, DuckDB
from certification_pipeline_tests.warehouses.conftest import server  # noqa: F401


@pytest.fixture(scope="session")
def duck():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'America/Lima'")  # no answer may depend on it
        yield DuckDB(connection)


@pytest.fixture
def bigquery(server):  # noqa: F811
    return BigQuery(server)
