"""The sandbox while others load and build, and when the server lets it down."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from certification_pipeline.warehouses.base import Plan, Probe, Table
from certification_pipeline.warehouses.postgres import connection, watch
from certification_pipeline_tests.warehouses.bigquery.tools import inconclusive
from certification_pipeline_tests.warehouses.sites import SCHEMA

COUNT = Probe(f"select count(*) as n, 1 / count(*) as needs_a_row from {SCHEMA}.fees")
SLOW = Plan((Table("certify__slow", f"select pg_sleep(60)::text from {SCHEMA}.fees"),))
SLEEPERS = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"


def rows(session):
    return session.run(Plan(probes=(COUNT,)))[COUNT].row["n"]


def until(site, sql, expected):
    give_up = time.monotonic() + 30
    while site.execute(sql, "certify") != expected:
        assert time.monotonic() < give_up
        time.sleep(0.02)


def test_a_load_that_commits_halfway_is_not_seen(site, fees):
    with site.session() as session:
        assert rows(session) == 20
        site.execute(f"insert into {fees} values (21)")
        assert rows(session) == 20


@pytest.mark.parametrize(
    "build",
    [
        "truncate {0}; insert into {0} values (1)",
        "create table {0}_new as table {0}; drop table {0}; alter table {0}_new rename to fees",
    ],
)
@pytest.mark.parametrize("probe", [COUNT, Probe(f"select count(*) from {SCHEMA}.fees")])
def test_a_table_rebuilt_since_the_snapshot_is_not_taken_for_empty(site, fees, build, probe):
    with site.session() as session:
        site.execute(build.format(fees))
        with inconclusive("database_locked", "fees was replaced"):
            session.run(Plan(probes=(probe,)))


def test_a_new_partition_is_a_load_and_a_swapped_one_a_rebuild(site):
    def add(name, value):
        site.execute(f"create table {name} partition of parts for values in ({value})")
        site.execute(f"insert into parts values ({value})")

    site.execute("create table parts (n int) partition by list (n)")
    add("first", 1)
    count = Probe("select count(*) as n from parts")
    with site.session() as session:
        add("second", 2)
        assert session.run(Plan(probes=(count,)))[count].row["n"] == 1
        site.execute("alter table parts detach partition first")
        add("third", 1)
        with inconclusive("database_locked", "parts was replaced"):
            session.run(Plan(probes=(count,)))


def test_a_table_dropped_since_it_was_seen_is_no_fault_of_the_sql(site, fees):
    with site.session() as session:
        session.columns(site.relation("fees"))
        site.execute(f"drop table {fees}")
        with inconclusive("database_locked", "fees was replaced"):
            session.describe(Table("certify__a", f"select * from {fees}"))


def test_a_builds_lock_is_waited_for_a_while(site, fees, monkeypatch):
    with site.connect() as build:
        build.execute(f"begin; lock table {fees}")
        with monkeypatch.context() as patch:
            patch.setattr(connection, "LOCK_SECONDS", 0.1)
            with site.session() as session, inconclusive("database_locked"):
                session.run(SLOW)
        with site.session() as session:
            threading.Timer(0.2, build.execute, ["commit"]).start()
            assert rows(session) == 20


def test_it_holds_no_lock_between_plans_and_gives_way_during_one(site, fees, monkeypatch):
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.05)
    with site.session() as session, ThreadPoolExecutor() as pool:
        rows(session)
        site.execute(f"begin; lock table {fees} nowait; commit")
        running = pool.submit(session.run, SLOW)
        until(site, SLEEPERS, 1)
        site.execute(f"set lock_timeout = '30s'; drop table {fees}")
        with inconclusive("database_locked", "gave way"):
            running.result()


def test_the_time_limit_ends_the_query_on_the_server_though_it_lifts_its_own(site, fees):
    stubborn = """create function pg_temp.stubborn() returns int language plpgsql as $$ begin loop
        begin perform set_config('statement_timeout', '0', false), pg_sleep(60);
        exception when query_canceled then end; end loop; end $$"""
    table = Table("certify__a", "select pg_temp.stubborn() as n", setup=(stubborn,))
    with site.session(timeout_seconds=1) as session, inconclusive("timeout"):
        session.run(Plan((table,)))
    until(site, "select count(*) from pg_stat_activity where usename = 'reader'", 0)


def test_a_lost_connection_is_no_answer(site, fees):
    with site.session() as session, ThreadPoolExecutor() as pool:
        running = pool.submit(session.run, SLOW)
        until(site, SLEEPERS, 1)
        site.execute(SLEEPERS.replace("count(*)", "pg_terminate_backend(pid)"), "certify")
        with inconclusive("connection_lost"):
            running.result()


def test_a_full_temp_space_is_no_fault_of_the_model(site):
    site.execute(
        f"alter role reader in database {site.database} set temp_file_limit = 0", "certify"
    )
    spills = Table("certify__a", "select n from generate_series(1, 1000000) as n")
    with site.session() as session, inconclusive("resources_exceeded", "temp space"):
        session.run(Plan((spills,)))
