"""Runs `certify` in this process, which saves the second that a new one takes to start."""

from typing import NamedTuple

from typer.testing import CliRunner

from certification_pipeline.cli.app import app
from certification_pipeline.errors import Inconclusive, InputError


class Done(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def invoke(*arguments, env=None):
    done = CliRunner().invoke(app, list(map(str, arguments)), env=env)
    error = done.exception
    if isinstance(error, Inconclusive) and error.code == "crashed" and error.__cause__:
        raise error.__cause__
    if isinstance(error, InputError | Inconclusive):
        return Done(2 if isinstance(error, InputError) else 3, done.stdout, str(error))
    if error and not isinstance(error, SystemExit):
        raise error
    return Done(done.exit_code, done.stdout, done.stderr)
