"""Time and peak memory at the usual size, and at ten times it."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import work
from measuring import Cost, chosen, side_by_side

from certification_pipeline.ledger import Ledger
from certification_pipeline.policy import default_policy
from certification_pipeline.settings import Settings

_TICK = """
import dagster as dg
from certification_pipeline import build_definitions
defs = build_definitions()
with dg.instance_for_test() as instance:
    for sensor in defs.sensors:
        sensor.evaluate_tick(dg.build_sensor_context(instance, definitions=defs))
"""


@work.made_once
def with_runs(folder: Path, runs: int) -> None:
    """Each model's second certification, in which nothing has moved, recorded again and again."""
    work.cold_run(shutil.copytree(work.built(), folder))
    work.certify("run", cwd=folder)
    policy = default_policy()
    with Ledger.of(Settings(project_dir=folder)) as ledger:
        results = [ledger.runs(key)[0].result for key in ledger.states()]
        # In one transaction, or the disk would be synced for each event.
        with ledger.database.write() as connection, patch.object(ledger.database, "write") as write:
            write().__enter__ = lambda _: connection
            for number in range(runs - 2 * len(results)):
                result = results[number % len(results)].model_copy(update={"run_id": f"r{number}"})
                start = result.model_dump(include={"run_id", "mode", "commit", "fingerprint"})
                ledger.start_run(result.subject, policy=policy, **start)
                ledger.finish_run(result)
    work.python(_TICK, cwd=folder)


def tests(count: int) -> Cost:
    return work.cold_run(work.built(1, count))


def depth(count: int) -> Cost:
    return work.cold_run(work.built(1, 10, count))


def status(runs: int) -> Cost:
    return work.certify("status", cwd=with_runs(runs))


def run(runs: int) -> Cost:
    work.certify("check", cwd=with_runs(runs))  # so that dbt and its parse are warm
    return work.certify("run", cwd=with_runs(runs))


def tick(runs: int) -> Cost:
    return work.python(_TICK, cwd=with_runs(runs))


def close(folder: Path) -> Cost:
    closed = work.certify("close", work.month(2), cwd=folder)
    work.certify("reopen", work.month(2), "--reason", "To close it again.", cwd=folder)
    return closed


def mutate(folder: Path) -> Cost:
    return work.certify("mutate", "--max-mutants", 10, cwd=folder)


FEES = {"rows": 100_000, "columns": 8, "periods": 2}


def on_fees(command: Callable[[Path], Cost], grown: str, size: int) -> Cost:
    folder = work.closed_fees(*(FEES | {grown: size}).values())
    work.certify("check", cwd=folder)  # so that dbt and its parse are warm
    return command(folder)


MEASURES: dict[str, tuple[str, Callable[[int], Cost], int]] = {
    "models": ("Models, in the static gate", work.static_gate, 200),
    "tests": ("Tests on one model, in `run`", tests, 50),
    "depth": ("CTE depth, in `run`", depth, 30),
    "commits": ("Commits, in traceability", work.traceability, 5000),
    "status": ("Ledger runs, in `status`", status, 1000),
    "run": ("Ledger runs, in `run` of 40 models", run, 1000),
    "tick": ("Ledger runs, in a tick of each sensor", tick, 1000),
} | {
    f"{name}_{grown}": (
        f"{grown.replace('periods', 'closed periods').capitalize()}, in `{name}`",
        partial(on_fees, command, grown),
        size,
    )
    for name, command in (("diff", work.diff_of_fees), ("close", close), ("mutate", mutate))
    for grown, size in FEES.items()
}

if __name__ == "__main__":
    names = chosen(MEASURES, __doc__)
    print("| What grows | Usual | Cost | At ten times | Ratio of times |\n|---|---|---|---|---|")
    for name in names:
        what, measure, size = MEASURES[name]
        usual, large = side_by_side(partial(measure, size), partial(measure, size * 10))
        ratio = large.seconds / usual.seconds
        print(f"| {what} | {size:,} | {usual} | {large} | {ratio:.1f} |", flush=True)
