"""The cases in this folder hold on every warehouse."""

import os
import socket
from contextlib import closing

import pytest

from certification_pipeline.warehouses import WAREHOUSES
from certification_pipeline_tests.fakes.bigquery import FakeBigQuery
from certification_pipeline_tests.warehouses import sites

LIVE = pytest.param("live", marks=pytest.mark.live)
FEES = f"SELECT id, CAST(id AS NUMERIC) / 4 AS fee FROM {sites.series(1, 20)}"


def pytest_generate_tests(metafunc):
    """`ON` narrows a module to the warehouses that can run what it asks."""
    everywhere = [*WAREHOUSES, *([LIVE] if os.environ.get("LIVE_BIGQUERY_WRITER_TOKEN") else [])]
    names = getattr(metafunc.module, "ON", everywhere)
    metafunc.parametrize("site", names, indirect=True, scope="module")


@pytest.fixture(scope="module")
def site(request):
    """Has the table `fees`, of 20 rows."""
    site = request.getfixturevalue(f"{request.param}_site")
    site.load("fees", FEES)
    return site


@pytest.fixture(scope="module")
def duckdb_site(tmp_path_factory):
    return sites.DuckDB(tmp_path_factory.mktemp("suite"))


@pytest.fixture(scope="module")
def postgres_site(postgres):
    return sites.Postgres(postgres)


@pytest.fixture(scope="module")
def bigquery_site():
    with FakeBigQuery() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield sites.BigQuery(server)


@pytest.fixture(scope="module")
def live_site():
    with pytest.MonkeyPatch.context() as patch:  # it is loaded before a live test starts
        patch.setattr(socket.socket, "connect", socket.SocketType.connect)
        with closing(sites.LiveBigQuery()) as site:
            yield site


@pytest.fixture(scope="module")
def warehouse(site):
    with site.warehouse() as warehouse:
        yield warehouse


@pytest.fixture
def session(warehouse):
    with warehouse.session(sites.assignment()) as opened:
        yield opened


@pytest.fixture
def comparer(site, session):
    return sites.Comparer(session, site.dialect, site.sql)
