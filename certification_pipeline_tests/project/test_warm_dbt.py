"""The warm dbt process: whose it is, what a fork takes from its run, and when each ends."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.project import dbt_process
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.support import BIN, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a warm process")

POLICY = "certification: {applies_to: ['models/**']}"
FILES = {
    "dbt_project.yml": "{name: p, profile: p}",
    "profiles.yml": "p: {outputs: {default: {type: duckdb}}}",
    "certification.yml": """
certification:
  applies_to: ['models/**']
  overrides: [{models: endless, sandbox: {compile_timeout_seconds: 1}}]
""",
    "models/area.sql": "select '{{ env_var('AREA', 'none') }}'",
    # One step of Python, during which no thread of that process can run.
    "models/endless.sql": "{% if execute %}{{ 9 ** var('n', 999999999) }}{% endif %}",
}


@pytest.fixture
def settings(tmp_path):
    return Settings(write(tmp_path, FILES))


@pytest.fixture
def sockets(monkeypatch):
    """A folder of this test's own. A path under `tmp_path` could be too long for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        yield Path(folder, f"certify-dbt-{os.getuid()}")


def working_in(folder):
    return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]


def fork(**environment):
    with tempfile.TemporaryFile("w") as stderr:
        return dbt_process.fork(sys.executable, environment, stderr, "")


def end(forked):
    with forked:
        forked.kill()


def until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_each_run_has_its_own_environment_and_a_cold_process_agrees(settings, monkeypatch):
    def compiled(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            with open_working_tree(settings) as workspace:
                (process,) = working_in(workspace.dbt.scratch)
                is_a_fork = process.ppid() != os.getpid()
                return is_a_fork, workspace.compile(["model.p.area"]).compiled["model.p.area"]

    assert compiled(AREA="north") == (True, "select 'north'")
    assert compiled() == (True, "select 'none'")
    assert compiled(AREA="north", CERTIFY_WARM_SECONDS="0") == (False, "select 'north'")


def test_a_fork_is_killed_at_the_time_limit_and_the_next_model_compiles(settings):
    with open_working_tree(settings) as workspace:
        (process,) = working_in(workspace.dbt.scratch)
        project = workspace.compile(["model.p.endless", "model.p.area"])
        assert not process.is_running()
    assert "no answer within 1 s" in project.compile_failures["model.p.endless"].message
    assert "model.p.area" in project.compiled


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_fork_ends_with_its_command_in_the_middle_of_a_compile(tmp_path, number, exit_code):
    folder = write(tmp_path / "project", FILES | {"certification.yml": POLICY})
    command = [BIN / "certify", "check", "endless", "--verbose"]
    options = {"cwd": folder, "env": os.environ | {"TMPDIR": str(tmp_path)}, "text": True}
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, **options) as process,
        ExitStack() as stack,
    ):
        stack.callback(process.kill)  # or a failure here would wait for the endless compile
        next(line for line in process.stderr if "dbt compile" in line)
        (scratch,) = tmp_path.glob("certify-*/scratch*")
        (worker,) = working_in(scratch)
        process.send_signal(number)
        assert process.wait(60) == exit_code
    until(lambda: not worker.is_running())


def test_it_holds_no_secret_is_replaced_with_its_packages_and_ends_by_itself(
    sockets, tmp_path, monkeypatch
):
    monkeypatch.setenv("CERTIFY_WARM_SECONDS", "5")
    end(fork(PYTHONPATH=str(tmp_path), PASSWORD="hunter2"))
    end(fork(PYTHONPATH=str(tmp_path)))
    until(lambda: len(working_in(sockets)) == 1)
    (first,) = working_in(sockets)
    assert "PASSWORD" not in first.environ()

    (tmp_path / "dbt_plugin-1.0.dist-info").mkdir()
    end(fork(PYTHONPATH=str(tmp_path)))
    assert first not in working_in(sockets)
    until(lambda: not working_in(sockets))
    assert not list(sockets.iterdir())


def test_a_run_outlives_it_and_the_next_starts_another(sockets):
    forked = fork()
    (warm,) = (each for each in working_in(sockets) if each.parent() not in working_in(sockets))
    _, worker = warm.children(recursive=True)
    warm.kill()
    end(fork())
    assert worker.is_running()
    end(forked)
    assert not worker.is_running()


def test_a_run_with_other_limits_looks_for_another():
    resource = pytest.importorskip("resource")
    usual, (soft, hard) = dbt_process._inherited(), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft - 1, hard))
    limited = dbt_process._inherited()
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert limited != usual == dbt_process._inherited()


def test_a_folder_that_others_can_enter_is_not_used(sockets):
    sockets.mkdir()
    sockets.chmod(0o750)
    assert fork() is None
    assert not list(sockets.iterdir())


def test_a_time_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("CERTIFY_WARM_SECONDS", "10m")
    with pytest.raises(InputError, match="CERTIFY_WARM_SECONDS must be a whole number"):
        fork()
