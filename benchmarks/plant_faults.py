"""Makes triage's regression set: plants each known fault in the sample, and runs the real pipeline.

    python benchmarks/plant_faults.py [NAME...]

The label of a failure is the kind of fault that was planted.
"""

import os
import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
from faults import FAULTS, Fault

from certification_pipeline.demo.folder import DemoFolder, forget_real_settings
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.close import CloseRequest, close
from certification_pipeline.pipeline.run import RunRequest, run
from certification_pipeline.pipeline.triage import TriageSteps
from certification_pipeline.triage.evaluation import BUILT_IN, Labelled


def failure_of(fault: Fault, demo: DemoFolder, stack: ExitStack) -> Labelled:
    settings, database = demo.settings, demo.path / "prod.duckdb"
    if fault.after_a_close:
        last_month = datetime.now(UTC).replace(day=1) - timedelta(1)
        assert not close(settings, CloseRequest(f"{last_month:%Y-%m}", [fault.model])).exit_code
    for path, old, new in fault.edits:
        file = demo.path / path
        text = file.read_text() if old else ""
        assert old in text, (path, old)
        file.write_text(text.replace(old, new, 1))
    if fault.edits:
        demo.commit(fault.message, *(path for path, _, _ in fault.edits))
    if fault.sql:
        demo.execute(fault.sql)
    if fault.outage == "locked":
        stack.enter_context(duckdb.connect(database))
    elif fault.outage == "missing":
        database.unlink()
    elif fault.outage == "catalog":
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        settings = replace(settings, catalog=f"http://127.0.0.1:{closed.getsockname()[1]}")

    [result] = run(settings, RunRequest([fault.model], started_by="plant_faults")).results
    assert result.mode == "certification" and result.verdict != "certified", result.verdict
    with Ledger.of(settings) as ledger:
        case, _ = TriageSteps(settings, ledger).gather(result)
    data = case.model_dump()
    for gate in data["result"]["gates"]:  # what triage never reads
        failing = [test for test in gate.get("tests", ()) if test["status"] != "pass"]
        gate["sandbox"] = gate.get("sandbox") and gate["sandbox"] | {"digests": None}
        gate["tests"] = [test | {"query": None} for test in failing] or None
    return Labelled(label=fault.label, case=data)


def main(names: list[str]) -> None:
    forget_real_settings()
    os.environ |= {"GIT_AUTHOR_NAME": "Certify demo", "GIT_AUTHOR_EMAIL": "demo@example.com"}
    BUILT_IN.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        # A ledger knows its database by its path, so each fault is planted in the same place.
        demo = DemoFolder(Path(folder).resolve() / "finance")
        demo.build()
        run(demo.settings, RunRequest())
        sound = demo.path.rename(Path(folder, "sound"))
        for name in names or FAULTS:
            shutil.copytree(sound, demo.path)
            with ExitStack() as stack:
                text = failure_of(FAULTS[name], demo, stack).model_dump_json(exclude_defaults=True)
            (BUILT_IN / f"{name}.json").write_text(text.replace(str(demo.path), "finance") + "\n")
            shutil.rmtree(demo.path)
            print(name, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
