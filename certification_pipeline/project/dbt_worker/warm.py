"""The warm process: loads dbt once, and forks for each run. It never sees a project."""

import gc
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_PROFILE = {
    "duckdb": "{type: duckdb}",
    "bigquery": "{type: bigquery, method: oauth, project: a, dataset: a}",
    "postgres": "{type: postgres, host: a, port: 1, user: a, password: a, dbname: a, schema: a}",
}
# dbt generates code for each kind of node when it first meets one.
_PROJECT = {
    "dbt_project.yml": "{name: warm, profile: warm}",
    "seeds/a.csv": "b",
    "tests/c.sql": "select {{ 1 }}",
    "models/d.sql": "select {{ 1 }} as b",
    "models/d.yml": """
models:
  - name: d
    config: {contract: {enforced: true}, materialized: table, post_hook: select 1}
    columns: [{name: b, data_type: int, constraints: [{type: check}], data_tests: [unique]}]
sources: [{name: e, tables: [{name: f}]}]
unit_tests: [{name: g, model: d, given: [{input: ref('a'), rows: []}], expect: {rows: []}}]
exposures: [{name: h, type: ml, owner: {name: i}}]
""",
}


def wait_for_a_run(idle_seconds: int, load_dbt: Callable[[], Any]) -> None:
    """Returns only in a fork, whose standard streams are then the run's."""
    if os.fork():
        os._exit(0)  # so that it is no child of the run that started it
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=os.dup(0))
    dbt = load_dbt()
    loaded = {path: _changed_at(path) for path in _code()}
    adapters = {""}
    for line in _callers(listener, idle_seconds):
        asked, streams, *_ = socket.recv_fds(line, 256, 3)
        if any(_changed_at(path) != then for path, then in loaded.items()):
            break  # the caller starts another
        if (adapter := asked.decode().strip()) not in adapters:
            adapters.add(adapter)
            _warm_up(dbt, adapter)
            loaded |= {path: _changed_at(path) for path in _code() - loaded.keys()}
        gc.freeze()
        if streams and not os.fork():
            listener.close()
            return _fork_for(line, streams, adapters)
        for descriptor in (line.detach(), *streams):
            os.close(descriptor)
    os._exit(0)


def _callers(listener: socket.socket, idle_seconds: int) -> Iterator[socket.socket]:
    """Until none has come for that long, or its socket has been removed or replaced."""
    address = listener.getsockname()
    ours, last_call = _inode(address), time.monotonic()
    listener.settimeout(1)
    while True:
        try:
            yield listener.accept()[0]
            last_call = time.monotonic()
        except TimeoutError:
            if not ours or _inode(address) != ours:
                return
            if time.monotonic() - last_call > idle_seconds:
                return Path(address).unlink(missing_ok=True)


def _fork_for(line: socket.socket, streams: list[int], adapters: set[str]) -> None:
    """The parent stays to kill the child when the run hangs up, even if the warm process died."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if child := os.fork():
        os.closerange(0, 3)
        with suppress(OSError):
            line.sendall(f"{' '.join(adapters)}\n".encode())
            line.recv(1)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os._exit(0)
    line.close()
    tempfile.tempdir = None


def _warm_up(dbt: Any, adapter: str) -> None:
    """A first parse spends seconds on dbt's own schemas and macros, whatever the project."""
    output = _PROFILE.get(adapter, f"{{type: {adapter}}}")
    files = _PROJECT | {"profiles.yml": f"warm: {{outputs: {{default: {output}}}}}"}
    with suppress(Exception), tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        # The static parser starts a pool of threads, for which a fork would wait for ever.
        flags = ["--no-static-parser", "--project-dir", folder, "--profiles-dir", folder]
        for _ in "in full", "from its cache":
            dbt.invoke("parse", *flags)


def _code() -> set[str]:
    """What is loaded, and the folders that installing or removing a package changes."""
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.values())
    return {sys.executable, *filter(os.path.isabs, sys.path), *filter(None, modules)}


def _inode(path: str) -> int | None:
    with suppress(OSError):
        return Path(path).stat().st_ino
    return None


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns  # noqa: PTH116 (thousands of them, for each run)
    except OSError:
        return None
