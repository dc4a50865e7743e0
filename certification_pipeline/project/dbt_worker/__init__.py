"""The dbt process: answers one JSON line for each that it reads.

`dbt compile` gives up at the first model that fails, leaves out hooks, seeds and unit tests, and
cannot pause between parsing and compiling, where the warehouse's permissions are checked. So this
drives dbt's compiler itself. It may run in another environment, on Python 3.10, and so imports
nothing from the package around it.
"""

import gc
import json
import os
import queue
import sys
import threading
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TextIO


def main(idle_seconds: str | None = None) -> None:
    """With `idle_seconds`, this is the warm process, and each of its forks answers for one run."""
    gc.disable()  # importing and parsing allocate much and free little
    if idle_seconds:
        from .warm import wait_for_a_run

        wait_for_a_run(int(idle_seconds), _load_dbt)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a macro's `print` must not be taken for an answer
    requests: queue.Queue[str] = queue.Queue()
    threading.Thread(target=_read, args=(requests,), daemon=True).start()

    run = json.loads(requests.get())
    os.chdir(run["folder"])
    os.environ.clear()
    os.environ.update(run["environment"])
    _send(answers, {"version": _dbt_version()})
    worker = _load_dbt().Worker()
    while True:
        _send(answers, worker.answer(**json.loads(requests.get())))


def _load_dbt() -> Any:
    from . import shortcuts

    shortcuts.install()  # before the rest of dbt is imported
    from . import worker

    return worker


def _dbt_version() -> str | None:
    try:
        return version("dbt-core")
    except PackageNotFoundError:
        return None


def _read(requests: "queue.Queue[str]") -> None:
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)  # whoever started this is gone, so stop even in the middle of a query


def _send(answers: TextIO, answer: dict[str, Any]) -> None:
    print(json.dumps(answer, default=str), file=answers, flush=True)
