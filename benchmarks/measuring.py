"""Times whole commands."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path
from statistics import median
from typing import NamedTuple

BIN = Path(sys.executable).parent
_runtime = tempfile.TemporaryDirectory(prefix="certify-bench-")
RUNTIME = Path(_runtime.name)
"""Holds the sockets of warm dbt processes, which end when those are removed."""
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
ENV = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("CERTIFY_", "DBT_", "DAGSTER_", "PYTHONDONTWRITEBYTECODE"))
} | {"DO_NOT_TRACK": "1", "DAGSTER_DISABLE_TELEMETRY": "1", "XDG_RUNTIME_DIR": str(RUNTIME)}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the command's largest process. A fork of the warm dbt is not one of them."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def cost(*command: object, cwd: Path | None = None, exits: int = 0) -> Cost:
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _WATCHER, peak.name, *map(str, command)],
            cwd=cwd,
            env=ENV,
            stdout=output,
            stderr=output,
        )
        seconds = time.perf_counter() - start
        output.seek(0)
        assert done.returncode == exits, output.read()[-3000:]
        return Cost(seconds, int(peak.read()) / (2**20 if sys.platform == "darwin" else 2**10))


# A child inherits its parent's peak, so a small process stands between them.
_WATCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def side_by_side(*works: Callable[[], Cost]) -> list[Cost]:
    """Each work's median, taking turns so that a busy moment falls on all of them."""
    costs = [[work() for work in works] for _ in range(ROUNDS)]
    return [Cost(*map(median, zip(*each, strict=True))) for each in zip(*costs, strict=True)]


def chosen(rows: Collection[str], description: str) -> Collection[str]:
    """The rows that the command line names, or all of them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    named = parser.parse_args().rows
    if unknown := set(named).difference(rows):
        parser.error(f"There is no row {min(unknown)}. Choose from {', '.join(rows)}.")
    return named or rows
