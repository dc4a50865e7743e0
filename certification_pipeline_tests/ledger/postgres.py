"""A real PostgreSQL in a temporary folder, reached only through a socket in that folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

_INITDB = shutil.which("initdb") or max(
    Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
)
_USER = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        self._bin = Path(_INITDB).resolve().parent
        self._numbers = count(1)
        self._run("initdb", "-D", "data", "-U", "certify", "-A", "trust", "-E", "UTF8", "--no-sync")

    def start(self):
        # A zone far from UTC shows up any time that depends on the session.
        settings = ["listen_addresses=", "fsync=off", "timezone=Pacific/Auckland"]
        self._server = subprocess.Popen(
            [self._bin / "postgres", "-D", "data", "-k", self._folder]
            + [f"--{setting}" for setting in settings],
            cwd=self._folder,
            stderr=subprocess.DEVNULL,
            **_USER,
        )
        deadline = time.monotonic() + 60
        while self._run("pg_isready", "-h", self._folder, check=False).returncode:
            assert self._server.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def restart_as_standby(self):
        self.stop()
        Path(self._folder, "data", "standby.signal").touch()
        self.start()

    def url(self, database):
        return f"postgresql://certify@/{database}?host={self._folder}"

    def emptied_database(self):
        """For one test at a time. A new database is hundreds of files to copy and to delete."""
        with self.connect("postgres") as admin:
            if not admin.execute("select from pg_database where datname = 'reused'").rowcount:
                admin.execute("create database reused")
        with self.connect("reused") as admin:
            admin.execute("drop schema public cascade; create schema public")
        return self.url("reused")

    def new_production(self):
        """A database in which `reader` may read whatever its owner, `builder`, makes."""
        name = f"production_{next(self._numbers)}"
        with self.connect("postgres") as admin:
            if not admin.execute("select from pg_roles where rolname = 'reader'").rowcount:
                admin.execute("create role builder login; create role reader login")
            admin.execute(f"create database {name} owner builder")
        with self.connect(name, "builder") as builder:
            builder.execute("revoke create on schema public from public")
            builder.execute("alter default privileges grant usage on schemas to reader")
            builder.execute("alter default privileges grant select on tables to reader")
        return name

    def connect(self, database, user="certify"):
        import psycopg

        return psycopg.connect(host=str(self._folder), dbname=database, user=user, autocommit=True)

    def output(self, database, user, **changes):
        """A dbt target."""
        place = {"host": str(self._folder), "port": 5432, "dbname": database, "schema": "marts"}
        return {"type": "postgres", "user": user, "password": "", **place} | changes

    def _run(self, program, *arguments, check=True):
        command = [self._bin / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **_USER)
        assert not check or done.returncode == 0, done.stderr
        return done


@contextmanager
def running_postgres():
    if not _INITDB:
        pytest.skip("PostgreSQL's server is not installed")
    pytest.importorskip("psycopg")
    with tempfile.TemporaryDirectory(prefix="certify-pg-") as folder:
        if _USER:
            shutil.chown(folder, **_USER)
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
