"""The sandbox beside a team's own builds, and under Ctrl-C."""

import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pytest

from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Plan, Probe
from certification_pipeline.warehouses.duckdb import copying
from certification_pipeline_tests.warehouses.bigquery.tools import assignment, inconclusive

COUNT = Probe("select count(*) as n from prod.marts.fees")


def warehouse_on(path, **output):
    output = {"type": "duckdb", "path": path.name} | output
    return closing(open_warehouse(Target("finance", "prod", output, path.parent), SandboxPolicy()))


@contextmanager
def session_on(path):
    with warehouse_on(path) as warehouse, warehouse.session(assignment()) as session:
        yield session


def rows(session):
    return session.run(Plan(probes=(COUNT,)))[COUNT].row["n"]


def build(path, ending=""):
    """In a process of its own, since a lock only stops another process."""
    script = f"""import duckdb, os, sys
held = duckdb.connect(sys.argv[1])
held.execute('insert into marts.fees values (0, 0)')
{ending}"""
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_a_build_runs_while_dbt_and_the_sandbox_are_connected(database):
    other = shutil.copy(database, database.with_name("raw.duckdb"))
    with warehouse_on(database, attach=[{"path": other.name}]) as warehouse:
        warehouse.authorize([])
        output = warehouse.compile_output(assignment())
        with duckdb.connect(output["attach"][0]["path"], read_only=True):
            build(other)
        with warehouse.session(assignment()) as session:
            build(database)
            assert rows(session) == 20
    assert not Path(output["path"]).exists()
    assert {path.name for path in database.parent.iterdir()} == {"prod.duckdb", "raw.duckdb"}


def test_a_build_that_is_writing_is_waited_for_and_never_read_halfway(database, monkeypatch):
    with duckdb.connect(database) as writer, monkeypatch.context() as patch:
        patch.setattr(copying, "WAIT_SECONDS", 0.1)
        with inconclusive("database_locked"), session_on(database):
            pass
    writer = duckdb.connect(database)
    writer.execute("delete from marts.fees where id > 5")
    threading.Timer(0.3, writer.close).start()
    with session_on(database) as session:
        assert rows(session) == 5


def test_a_copy_that_a_build_overtook_is_taken_again(database, monkeypatch):
    def overtaken(source, copy, copyfile=shutil.copyfile):
        copyfile(source, copy)
        monkeypatch.undo()
        build(database)

    monkeypatch.setattr(shutil, "copyfile", overtaken)
    with session_on(database) as session:
        assert rows(session) == 21


def test_what_a_killed_build_committed_is_read(database):
    build(database, "os._exit(0)")
    assert database.with_suffix(".duckdb.wal").exists()
    with session_on(database) as session:
        assert rows(session) == 21


def test_the_copy_leaves_a_build_room_on_the_disk(database, monkeypatch):
    usage = shutil.disk_usage(database)._replace(free=database.stat().st_size + 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with inconclusive("database_unreadable", "TMPDIR"), session_on(database):
        pass


@pytest.mark.parametrize("folder", ["Finance%20Models", "team #1", "why?", 'it\'s ["here"]'])
def test_a_folders_name_is_no_url(database, folder):
    (moved := database.parent / folder / database.name).parent.mkdir()
    database.rename(moved)
    with session_on(moved) as session:
        assert len(session.columns(Relation("prod", "marts", "fees"))) == 2
