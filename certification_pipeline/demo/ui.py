"""Dagster's web server and daemon, on the demo."""

import os
import signal
import sys
from typing import NoReturn

import yaml

from certification_pipeline.demo.folder import DemoFolder

INSTANCE = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "sensors": {"use_threads": True},
    # With no queue, a run starts as soon as its sensor asks for it.
    "run_coordinator": {"module": "dagster.core.run_coordinator", "class": "DefaultRunCoordinator"},
}


def serve(demo: DemoFolder, port: int) -> NoReturn:
    home = demo.settings.state_path / "dagster"
    home.mkdir(exist_ok=True)
    (home / "dagster.yaml").write_text(yaml.safe_dump(INSTANCE))
    os.environ.update(
        DAGSTER_HOME=str(home),
        CERTIFY_DEMO_DIR=str(demo.path),
        CERTIFY_DAGSTER_URL=f"http://127.0.0.1:{port}",
        PYTHONWARNINGS="ignore",
        CERTIFY_POLL_SECONDS="1",
    )
    # In the background a shell ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(home)
    definitions = ("--module-name", "certification_pipeline.definitions")
    command = [sys.executable, "-m", "dagster", "dev", *definitions, "--port", str(port)]
    os.execv(sys.executable, [*command, "--log-level", "warning"])
