"""Starts the real dbt process as a fork of one that has used dbt before, which saves seconds.

Commands that run in a process of their own, and those that name another dbt, start it as usual.
"""

import multiprocessing
import os
import sys
from contextlib import contextmanager
from unittest.mock import patch

from certification_pipeline.project import dbt, dbt_worker

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([f"{__package__}.warm_up", __name__])


class _Fork:
    """As much of `Popen` as is used."""

    def __init__(self, scratch, environment):
        (requests, to_dbt), (from_dbt, answers) = _forks.Pipe(False), _forks.Pipe(False)
        (scratch / "dbt.stderr").touch()
        arguments = (requests, answers, scratch, environment)
        self._process = _forks.Process(target=_serve, args=arguments, daemon=True)
        with requests, to_dbt, from_dbt, answers:
            self._process.start()
            self.stdin = os.fdopen(os.dup(to_dbt.fileno()), "w")
            self.stdout = os.fdopen(os.dup(from_dbt.fileno()))
        self.kill = self._process.kill

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.join()
        self.stdout.close()
        self.stdin.close()


def _serve(requests, answers, scratch, environment):
    os.chdir(scratch)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdin = os.fdopen(requests.fileno())
    os.dup2(answers.fileno(), 1)
    os.dup2(os.open("dbt.stderr", os.O_WRONLY), 2)
    dbt_worker.main()


@contextmanager
def in_use():
    spawn = dbt._spawn

    def fork_or_spawn(python, *arguments):
        return _Fork(*arguments) if python == sys.executable else spawn(python, *arguments)

    with patch.object(dbt, "_spawn", fork_or_spawn):
        yield
