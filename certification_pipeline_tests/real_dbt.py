"""dbt's own command, unpatched, as the oracle. Each call is a fork, since dbt is slow to load."""

import atexit
import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import traceback
from functools import cache
from pathlib import Path

_ANY_PROJECT = {
    "dbt_project.yml": "{name: any, profile: any}",
    "profiles.yml": "any: {outputs: {default: {type: duckdb}}}",
    "models/a.sql": "select 1 as b",
    "models/a.yml": "models: [{name: a, columns: [{name: b, data_tests: [unique]}]}]",
}
_turn = threading.Lock()


def dbt(folder, *arguments, check=True):
    arguments = list(map(str, arguments))
    with _turn, tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdout", "stderr")]
        call = [str(Path(folder).absolute()), arguments, dict(os.environ), list(map(str, streams))]
        print(json.dumps(call), file=_server().stdin, flush=True)
        code = int(_server().stdout.readline())
        done = subprocess.CompletedProcess(arguments, code, *map(Path.read_text, streams))
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@cache
def _server():
    command = [sys.executable, "-P", __file__]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return server


def _serve():
    gc.disable()
    from dbt.cli.main import cli, dbtRunner
    from dbt_common.tests import enable_test_caching

    # A first parse spends seconds on dbt's own schemas and macros, whatever the project.
    enable_test_caching()  # as in dbt's own tests
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "models").mkdir()
        for name, text in _ANY_PROJECT.items():
            Path(folder, name).write_text(text)
        places = ["--project-dir", folder, "--profiles-dir", folder]
        # The static parser would start threads, which a fork lacks.
        assert dbtRunner().invoke(["parse", "--quiet", "--no-static-parser", *places]).success
    for line in sys.stdin:
        if not os.fork():
            os._exit(_call(cli, *json.loads(line)))
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)


def _call(cli, folder, arguments, environment, streams):
    for number, path in enumerate(streams, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    try:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv = ["dbt", *arguments]
        cli(arguments, prog_name="dbt")
    except SystemExit as end:
        return end.code
    except BaseException:
        traceback.print_exc()
        return 2
    finally:
        atexit._run_exitfuncs()  # the adapter closes its database in one
        sys.stdout.flush()
        sys.stderr.flush()


if __name__ == "__main__":
    _serve()
