"""Dagster, unattended. Whatever happens, the UI and DataHub come to be right.

One story has the real daemon, in which each run takes seconds to start. In the others this process
stands in for it. What a person would launch in the UI always runs in this process.
"""

import os
import shlex
import signal
import subprocess
import time

import dagster as dg
import pytest
import yaml

from certification_pipeline.demo.ui import INSTANCE
from certification_pipeline_tests.close.books import BUILD_FEES, FEES_SQL
from certification_pipeline_tests.fakes.datahub import DataHub, dataset_urn, table
from certification_pipeline_tests.orchestration.deployed import CHECKS, Deployed
from certification_pipeline_tests.support import BIN, ROOT, commit, git

URN = dataset_urn("prod.main.fct_fees", "duckdb")
TABLES = [
    *table("prod.main.stg_sales", ("client_id", "day", "amount"), "duckdb"),
    *table("prod.main.fct_fees", ("client_id", "day", "fee_usd", "loaded_at"), "duckdb"),
]
QUEUE = {
    "concurrency": {"pools": {"granularity": "run", "default_limit": 2}},
    "run_coordinator": {
        "module": "dagster.core.run_coordinator",
        "class": "QueuedRunCoordinator",
        "config": {"dequeue_interval_seconds": 1},
    },
}


class Unattended(Deployed):
    def __init__(self, books, instance, hub):
        super().__init__(books, instance, catalog=hub.url)
        self.hub, self.run_keys = hub, set()

    def until(self, is_true):
        for _ in range(5):
            if is_true():
                return
            for sensor in ("watch_branch", "launch", "start_triage", "mirror"):
                self.follow(sensor)
        raise AssertionError(self.says(), self.red())

    def follow(self, sensor):
        """Executes what a tick asks for, and a run key only once."""
        jobs = self.defs.resolve_sensor_def(f"certification_{sensor}").targets
        for request in self.tick(sensor).run_requests:
            if request.run_key is None or request.run_key not in self.run_keys:
                self.run_keys.add(request.run_key)
                keys = request.asset_selection
                selection = {"asset_selection": set(keys)} if keys else {}
                self.execute(request.job_name or jobs[0].job_name, request.run_config, **selection)

    def says(self, check="certified"):
        return shown.description if (shown := self.shown(check)) else ""

    def until_green(self):
        self.until(lambda: not self.red() and self.hub.tags(URN) == ["Certified"])


class WithDaemon(Unattended):
    def until(self, is_true):
        deadline = time.monotonic() + 180
        while not is_true():
            is_alive = self.daemon.poll() is None and time.monotonic() < deadline
            assert is_alive, (self.says(), self.red(), self.log.read_text()[-4000:])
            time.sleep(1)


@pytest.fixture
def hub(books):
    with DataHub(TABLES) as hub:
        books.answer("run", "fct_fees", "--catalog", hub.url)
        yield hub


@pytest.fixture
def ui(books, hub):
    with dg.DagsterInstance.ephemeral() as instance:
        ui = Unattended(books, instance, hub)
        ui.until_green()
        yield ui


@pytest.fixture
def with_daemon(books, hub, tmp_path):
    (tmp_path / "dagster.yaml").write_text(yaml.safe_dump(INSTANCE | QUEUE))
    log = tmp_path / "daemon.log"
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance, log.open("w") as output:
        ui = WithDaemon(books, instance, hub)
        settings = {"PROJECT_DIR": str(books.folder), "CATALOG": hub.url, "POLL_SECONDS": "1"}
        ui.log = log
        ui.daemon = subprocess.Popen(
            [BIN / "dagster-daemon", "run", "--workspace", ROOT / "workspace.yaml"],
            env=os.environ
            | {f"CERTIFY_{k}": v for k, v in settings.items()}
            | {"DAGSTER_HOME": str(tmp_path)},
            cwd=tmp_path,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            yield ui
        finally:
            os.killpg(ui.daemon.pid, signal.SIGKILL)
            ui.daemon.wait()


def test_the_daemon_follows_a_commit_whose_ticket_comes_late(books, with_daemon):
    ui = with_daemon
    ui.until_green()
    books.commit(FEES_SQL, "", "-- In dollars.\n", message="Say the unit")
    ui.until(lambda: "cites no ticket" in ui.says("traceability"))
    ui.until(lambda: ui.hub.health(URN)["traceability"] == "FAILURE" and not ui.hub.tags(URN))
    [advice] = ui.shown("traceability").metadata["findings"].records
    [command] = (part for part in str(*advice.data.values()).split("`") if "git commit" in part)
    git(books.folder, *shlex.split(command.replace("TICKET", "FIN-2"))[1:])
    ui.until_green()
    runs = books.answer("history", "fct_fees")["runs"]
    launched = [run["verdict"] for run in runs if "Dagster" in run["started_by"]]
    assert launched == ["certified", "failed"]


def test_a_second_hold(books, ui):
    def decide(what, by, reason):
        books.env = {"CERTIFY_USER": by}
        assert books.certify(what, "fct_fees", "--reason", reason).exit_code == 0
        books.env = None

    decide("hold", "Ann", "Disputed")
    ui.until(lambda: "Disputed" in ui.says())
    decide("release", "Ann", "Settled")
    decide("hold", "Bob", "Restated")
    ui.until(lambda: "Restated" in ui.says() and "Restated" in ui.overview("models")[0])
    assert "Bob" in ui.says()
    decide("release", "Bob", "Settled")
    ui.until_green()


def test_a_mended_table(books, ui):
    books.execute("update fct_fees set fee_usd = -fee_usd")
    assert not ui.materialise().success
    before = len(ui.materialisations())
    books.execute(BUILD_FEES.format(0.02))
    assert ui.execute_checks(*CHECKS).success
    # The catalog and the lineage show "Failed" until a materialisation follows the failure.
    ui.until(lambda: len(ui.materialisations()) == before + 1)
    ui.until_green()


def test_the_parse_breaks_twice(books, ui):
    before = len(ui.materialisations())
    for missing in ("first_mistake", "second_mistake"):
        sql = f"select * from {{{{ ref('{missing}') }}}}"
        broken = commit(books.folder, "FIN-3: Oops", {"models/broken.sql": sql})
        ui.until(lambda: broken[:8] in ui.says())  # noqa: B023
        assert missing in ui.says() and ui.red() == CHECKS
    assert not ui.materialise().success
    assert not ui.execute_checks("static_gates").success
    commit(books.folder, "FIN-3: Mend", {"models/broken.sql": None})
    ui.until_green()
    assert len(ui.materialisations()) == before
