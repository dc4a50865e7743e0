import pytest

from certification_pipeline.warehouses.bigquery import api
from certification_pipeline_tests.fakes.bigquery import FakeBigQuery
from certification_pipeline_tests.ledger.postgres import running_postgres
from certification_pipeline_tests.support import in_duckdb


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def server(monkeypatch):
    """Has `marts.fees`, of 20 rows. Retries come at once."""
    monkeypatch.setattr(api, "RETRY", api.RETRY.with_delay(0.001, 0.01))
    with FakeBigQuery() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        server.add_table(
            "marts.fees",
            "SELECT id, CAST(id AS NUMERIC) / 4 AS fee FROM UNNEST(GENERATE_ARRAY(1, 20)) AS id",
        )
        yield server


@pytest.fixture
def brief_retries(server, monkeypatch):
    """For a request that never stops failing."""
    monkeypatch.setattr(api, "RETRY", api.RETRY.with_timeout(0.05))


@pytest.fixture
def database(tmp_path):
    """A DuckDB file with the same table."""
    path = tmp_path / "prod.duckdb"
    in_duckdb(
        path,
        "create schema marts; create table marts.fees as"
        " select range as id, (range / 4)::decimal(38, 9) as fee from range(1, 21)",
    )
    return path
