"""Signals, closed pipes, full disks and crashes, and what `--verbose` shows."""

import logging
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from certification_pipeline import logs
from certification_pipeline.cli.app import app
from certification_pipeline.errors import Inconclusive
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.shop import CLIENTS, ORDERS
from certification_pipeline_tests.support import BIN, certify


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_a_command_with_its_own_code(tmp_path, number, exit_code):
    os.mkfifo(policy := tmp_path / "policy.yml")
    command = [BIN / "certify", "eval", "--policy", policy, "--verbose"]  # waits for the policy
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        process.stderr.readline()
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == exit_code


def test_a_run_that_nobody_reads_still_certifies(shop):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([BIN / "certify", "run"], cwd=shop.folder, stdout=writing, stderr=writing)
    helped = subprocess.run([BIN / "certify", "--help"], stdout=writing)
    os.close(writing)
    assert (done.returncode, helped.returncode) == (0, 0)
    assert shop.labels() == {ORDERS: "certified", CLIENTS: "certified"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_an_answer_that_does_not_fit_on_the_disk_is_one_message():
    with Path("/dev/full").open("w") as full:
        command = [BIN / "certify", "explain", "owner"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    said = "error: Cannot write to standard output: No space left on device.\n"
    assert (done.returncode, done.stderr) == (2, said)


def test_a_disk_that_fills_up_midway_is_one_message(shop, monkeypatch):
    def no_room(*_, **__):
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr("tempfile.mkdtemp", no_room)
    done = shop.certify("check")
    assert done.exit_code == 2 and done.stderr.startswith("The disk is full.")


@pytest.mark.parametrize("reason", [["--reason", "caf\udce9"], ["--reason=caf\udce9"]])
def test_an_argument_that_is_not_utf8_is_refused_by_name(tmp_path, reason):
    done = certify("hold", "fct_orders", *reason, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("error: What follows --reason is not text in UTF-8.")


@pytest.mark.parametrize(
    ("module", "said"),
    [("policy.loading", "ValueError: no Ada *** here"), ("warehouses.base", "ValueError: no ***")],
)
def test_a_crash_keeps_its_traceback_and_is_masked_only_near_rows(
    tmp_path, monkeypatch, module, said
):
    namespace = {"__name__": f"certification_pipeline.{module}"}
    exec("def faulty(*_): raise ValueError('no Ada hunter2 here')", namespace)
    monkeypatch.setattr("certification_pipeline.pipeline.selection.policy_of", namespace["faulty"])
    arguments = ["eval", "--state-dir", str(tmp_path)]
    error = CliRunner().invoke(app, arguments, env={"DATAHUB_GMS_TOKEN": "hunter2"}).exception
    (kept,) = tmp_path.glob("crashes/*")
    assert isinstance(error, Inconclusive)
    assert (error.code, error.reason) == ("crashed", f"{said}. The traceback is in {kept}.")
    assert kept.read_text().endswith(f"in faulty\n{said}\n")


def test_every_command_takes_verbose():
    commands = [c.name or c.callback.__name__.replace("_", "-") for c in app.registered_commands]
    assert not [name for name in commands if "--verbose" not in invoke(name, "--help").stdout]


def test_the_log_shows_no_secret(capsys, monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_PEPPER", "black-pepper")
    monkeypatch.setattr(logs, "_hidden", set())
    logs.hide(["sea-salt"])
    sql = "select 'sea-salt', 'black-pepper' -- postgresql://me:p@ss@db/ledger \x1b[2J"
    with logs.shown(), logs.step("Building"):
        logging.getLogger("certification_pipeline.warehouses").debug("%s", sql)
    _, query, timed = (line[14:] for line in capsys.readouterr().err.splitlines())
    assert query == "select '***', '***' -- postgresql://***@db/ledger \ufffd[2J"
    assert re.fullmatch(r"Building took \d+\.\d\d s", timed)
