"""Ends a run's connections on the server, which stops their queries and frees their locks."""

import threading
from contextlib import suppress
from itertools import count
from typing import Any
from uuid import uuid4

import psycopg

from certification_pipeline.errors import Inconclusive
from certification_pipeline.warehouses.postgres.profile import Profile

POLL_SECONDS = 1.0

_OURS = "FROM pg_stat_activity WHERE starts_with(application_name, %s) AND pid <> pg_backend_pid()"
_IN_THE_WAY = (
    f"SELECT application_name {_OURS}"
    " AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted)"
)


class Watch:
    """Even a query's lock stops dbt from swapping a table in, so ours give way to what waits."""

    def __init__(self, profile: Profile) -> None:
        self.gave_way: set[str] = set()
        self._profile = profile
        self._run = f"certify {uuid4().hex[:12]}"
        self._numbers = count(1)
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        if not self._thread.ident:
            self._thread.start()

    def new_name(self) -> str:
        """For a connection's `application_name`, by which it is found."""
        return f"{self._run} #{next(self._numbers):06}"

    def end(self, name: str) -> None:
        """If the server cannot be reached, its own time limit ends the query."""
        with suppress(Inconclusive, psycopg.Error), self._profile.connect("certify") as server:
            _end(server, name)

    def close(self) -> None:
        self._over.set()
        if self._thread.ident:
            self.end(self._run)

    def _watch(self) -> None:
        while not self._over.wait(POLL_SECONDS):
            with suppress(Inconclusive, psycopg.Error), self._profile.connect("certify") as server:
                earlier: set[str] = set()
                while not self._over.is_set():
                    in_the_way = {name for (name,) in server.execute(_IN_THE_WAY, [self._run])}
                    for name in in_the_way & earlier:
                        self.gave_way.add(name)
                        _end(server, name)
                    earlier = in_the_way
                    self._over.wait(POLL_SECONDS)


def _end(server: psycopg.Connection[Any], name: str) -> None:
    """A function can catch a cancel, and carry on."""
    server.execute(f"SELECT pg_terminate_backend(pid) {_OURS}", [name])
