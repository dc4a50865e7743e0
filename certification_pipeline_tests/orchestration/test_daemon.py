"""The real Dagster daemon, unattended, with the loopback DataHub."""

import json
import os
import signal
import subprocess
import time

import yaml

from certification_pipeline.demo.production import FAN_OUT
from certification_pipeline.demo.ui import INSTANCE
from certification_pipeline_tests.fakes.datahub import DataHub, dataset_urn
from certification_pipeline_tests.sample import ACCRUALS, certified_sample
from certification_pipeline_tests.support import BIN, ROOT, git

URN = dataset_urn(f"prod.finance_marts.{ACCRUALS}", "duckdb")


def test_a_merge_goes_from_lapse_to_failure_and_its_fix_back_to_certified(tmp_path):
    demo, log = certified_sample(tmp_path), tmp_path / "daemon.log"
    (tmp_path / "dagster.yaml").write_text(yaml.safe_dump(INSTANCE))
    records = json.loads((demo.path / ".certify" / "catalog.json").read_text())

    def story():
        events = hub.results(URN).get("certified", ())
        return [event["result"]["nativeResults"]["status"] for event in events]

    def until(statuses, tags):
        deadline = time.monotonic() + 300
        while story()[-len(statuses) :] != statuses or hub.tags(URN) != tags:
            assert daemon.poll() is None and time.monotonic() < deadline, (story(), log.read_text())
            time.sleep(0.2)

    with DataHub(records) as hub, log.open("w") as output:
        settings = {"PROJECT_DIR": str(demo.path), "CATALOG": hub.url, "POLL_SECONDS": "3"}
        daemon = subprocess.Popen(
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
            until(["certified"], ["Certified"])
            FAN_OUT.apply(demo.path)
            demo.commit(FAN_OUT.message, FAN_OUT.path)
            until(["code_changed", "failed"], [])
            assert hub.health(URN) == dict.fromkeys(hub.health(URN), "SUCCESS") | {
                "sandbox": "FAILURE",
                "certified": "FAILURE",
            }
            git(demo.path, "revert", "--no-edit", "HEAD")
            until(["failed", "code_changed", "certified"], ["Certified"])
            assert set(hub.health(URN).values()) == {"SUCCESS"}
        finally:
            os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()
