"""Runs `certify` in this process, which saves the second that a new one takes to start."""

from functools import cache
from typing import NamedTuple

from typer import testing

from certification_pipeline.cli.app import app
from certification_pipeline.errors import Inconclusive, InputError

# The runner would build all the commands anew for each call, which is a third of a short one.
testing._get_command = cache(testing._get_command)


class Done(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def invoke(*arguments, env=None):
    done = testing.CliRunner().invoke(app, list(map(str, arguments)), env=env)
    error = done.exception
    if isinstance(error, Inconclusive) and error.code == "crashed" and error.__cause__:
        raise error.__cause__
    if isinstance(error, InputError | Inconclusive):
        return Done(2 if isinstance(error, InputError) else 3, done.stdout, str(error))
    if error and not isinstance(error, SystemExit):
        raise error
    return Done(done.exit_code, done.stdout, done.stderr)
