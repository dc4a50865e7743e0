"""How long after a commit the demo's Dagster withdraws the label, and has a verdict."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable

import work
from measuring import BIN, ENV
from synthetic import git

from certification_pipeline.demo.folder import DemoFolder
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.standing import standing

MODEL = "model.finance.fct_fee_accrual_daily"
SETTLING_SECONDS = 20


def until(is_so: Callable[[], object]) -> float:
    deadline = time.monotonic() + 300
    while not is_so():
        assert time.monotonic() < deadline, "Dagster did not get there."
        time.sleep(0.2)
    return time.monotonic()


def measure(demo: DemoFolder, verdict: str) -> None:
    with Ledger.of(demo.settings) as ledger:

        def code() -> str:
            return standing(ledger.state(MODEL), ledger.now()).code

        time.sleep(SETTLING_SECONDS + random.uniform(0, 5))  # anywhere between two sensor ticks
        git(demo.path, "revert", "--no-commit", "HEAD")
        demo.commit("FIN-213: Undo the last change")
        start = time.monotonic()
        lapse = until(lambda: code() == "code_changed") - start
        end = until(lambda: code() == verdict) - start
    print(
        f"The head was recorded after {lapse:.1f} s, and was {verdict} after {end:.1f} s.",
        flush=True,
    )


if __name__ == "__main__":
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    demo = DemoFolder(work.SCRATCH / "demo")
    shutil.rmtree(demo.path, ignore_errors=True)  # a kept one no longer ends in the failure
    command = [BIN / "certify", "demo", "--dir", demo.path, "--ui", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=ENV, start_new_session=True, **quiet) as dagster:
        try:
            until((demo.settings.state_path / "dagster" / "schedules").exists)
            for verdict in ("certified", "failed", "certified"):
                measure(demo, verdict)
        finally:
            os.killpg(dagster.pid, signal.SIGKILL)
