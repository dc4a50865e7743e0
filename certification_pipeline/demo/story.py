"""What the demo shows. Every line of its output comes from a real run."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from certification_pipeline.demo.folder import DemoFolder
from certification_pipeline.demo.production import FAN_OUT, MISSPELLING
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.answers import status_of
from certification_pipeline.pipeline import branch
from certification_pipeline.pipeline.check import CheckRequest, check
from certification_pipeline.pipeline.run import RunRequest, run
from certification_pipeline.publish import publish
from certification_pipeline.render import terminal
from certification_pipeline.render.ledger_text import status_text
from certification_pipeline.report import Report

_MODEL = "fct_fee_accrual_daily"

Say = Callable[[str], None]


def tell(demo: DemoFolder, say: Say) -> None:
    say(f"1. A fee billing project, with its own production database, goes into {demo.path}.\n")
    if earlier := demo.build():
        say(f"The earlier demo is now in {earlier}.\n")
    for scene in (_all_certified, _misspelling, _fan_out):
        scene(demo, say)
    say(_what_next(demo.path))


def _all_certified(demo: DemoFolder, say: Say) -> None:
    say("2. Every mart goes through the four gates.\n\n$ certify run --publish")
    say(_shown(run(demo.settings, RunRequest())) + _published(demo))


def _misspelling(demo: DemoFolder, say: Say) -> None:
    say(f"3. Someone misspells a column. dbt would compile it.\n\n$ certify check {_MODEL}")
    file = demo.path / MISSPELLING.path
    sound = file.read_bytes()
    MISSPELLING.apply(demo.path)
    try:
        say(_shown(check(demo.settings, CheckRequest([_MODEL]))))
    finally:
        file.write_bytes(sound)


def _fan_out(demo: DemoFolder, say: Say) -> None:
    FAN_OUT.apply(demo.path)
    commit = demo.commit(FAN_OUT.message, FAN_OUT.path)
    say(f'4. That is undone. Then "{FAN_OUT.message}" is merged, as {commit[:8]}:\n')
    say(f"   - {FAN_OUT.old}\n   + {FAN_OUT.new}\n\n$ certify status")
    with Ledger.of(demo.settings) as ledger:
        branch.observe(demo.settings, ledger)
        say(status_text(status_of(ledger)))
    say(f"5. The label lapsed with the commit. Can it return?\n\n$ certify run --publish {_MODEL}")
    say(_shown(run(demo.settings, RunRequest([_MODEL]))) + _published(demo))


def _shown(report: Report) -> str:
    return terminal.text(report, colour=sys.stdout.isatty())


def _published(demo: DemoFolder) -> str:
    with Ledger.of(demo.settings) as ledger:
        return "".join(f"{line}\n" for line in publish(ledger, demo.settings).lines())


def _what_next(path: Path) -> str:
    folder = shlex.quote(str(path))
    command = Path(sys.argv[0])
    certify = shlex.quote(str(command.absolute())) if command.name == "certify" else "certify"
    return f"""Try next:

  alias certify={certify}
  cd {folder}
  git revert --no-edit HEAD && certify run     # mend it, and earn the label back
  certify history {_MODEL}
  certify audit --output evidence              # what an auditor gets
  certify demo --dir . --ui                    # Dagster, which certifies each commit by itself"""
