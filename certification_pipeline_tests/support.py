"""Small tools that many tests share."""

import gzip
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import duckdb
import pytest
from filelock import FileLock

from certification_pipeline_tests.real_dbt import dbt as dbt

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ROOT / "dbt_project"
CASES = Path(__file__).parent / "cases"
PUBLIC_DATA = ROOT.parent / "shared" / "data"
BIN = Path(sys.executable).parent

needs_public_data = pytest.mark.skipif(
    not PUBLIC_DATA.is_dir(), reason="the public data sets are not beside this checkout"
)


def once(name, make):
    """A folder that `make` fills once in a test run, whichever worker asks first. Only copy it."""
    folder = Path(os.environ["TESTS_HOME"], name).resolve()
    with FileLock(f"{folder}.lock"):
        if not (made := Path(f"{folder}.made")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            made.touch()
    return folder


def in_duckdb(path, sql):
    """Runs the SQL in that file, and lets go of it. Returns the last statement's rows."""
    with _duckdb().cursor() as cursor:
        cursor.execute(f"attach '{path}' as {path.stem}; use {path.stem}")
        try:
            return cursor.execute(sql).fetchall()
        finally:
            cursor.execute(f"use memory; detach {path.stem}")


@cache
def _duckdb():
    """Starting one takes five times as long as attaching a file to it."""
    return duckdb.connect(config={"threads": 1})


def gunzip(source, folder):
    target = folder / source.stem
    target.write_bytes(gzip.decompress(source.read_bytes()))
    return target


def write(folder, files):
    """Write each path's text under `folder`. None deletes the file."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
    return folder


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, message, files=None):
    """Write `files` and commit everything, in a new repository if need be. Returns the commit."""
    write(folder, files or {})
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD")


def certify(*arguments, cwd=None, env=None):
    """Run the installed command, as a user would."""
    return subprocess.run(
        [BIN / "certify", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )
