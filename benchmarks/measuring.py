"""Times whole commands."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

BIN = Path(sys.executable).parent
ENV = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("CERTIFY_", "DBT_", "DAGSTER_", "PYTHONDONTWRITEBYTECODE"))
} | {"DO_NOT_TRACK": "1", "DAGSTER_DISABLE_TELEMETRY": "1"}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the command's largest process."""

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


def side_by_side(*works: Callable[[], Cost], rounds: int = 3) -> list[Cost]:
    """Each work's median, taking turns so that a busy moment falls on all of them."""
    costs = [[work() for work in works] for _ in range(rounds)]
    return [Cost(*map(median, zip(*each, strict=True))) for each in zip(*costs, strict=True)]
