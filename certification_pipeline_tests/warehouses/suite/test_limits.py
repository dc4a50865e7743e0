"""How a query is stopped. BigQuery's jobs are held to the same in `bigquery/test_live.py`."""

import os
import signal
import threading

import pytest

from certification_pipeline.warehouses.base import Plan, Probe, Table
from certification_pipeline_tests.warehouses.bigquery.tools import inconclusive
from certification_pipeline_tests.warehouses.sites import assignment

ON = ["duckdb", "postgres"]
MANY = "generate_series(1, 10000)"
ENDLESS = f"SELECT SUM(a + b + c) AS n FROM {MANY} AS x (a), {MANY} AS y (b), {MANY} AS z (c)"
PLAN = Plan((Table("certify__endless", ENDLESS),))


def test_the_time_limit_stops_it(site):
    with site.session(timeout_seconds=1) as session, inconclusive("timeout", "1 s"):
        session.run(PLAN)


def test_a_cancel_from_another_thread_stops_it(site):
    with site.warehouse() as warehouse, warehouse.session(assignment()) as session:
        threading.Timer(0.1, warehouse.cancel).start()
        with inconclusive("cancelled"):
            session.run(PLAN)


def test_ctrl_c_stops_it_and_is_no_answer(session):
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.run(Plan(probes=(Probe(ENDLESS), Probe("SELECT 1 AS n"))))


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_a_time_that_python_cannot_hold_is_no_newest_partition(session, kind):
    for value in ("-infinity", "infinity", "0044-03-15 (BC)"):
        assert session.newest(f"select '{value}'::{kind}") is None
