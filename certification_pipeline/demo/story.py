"""What the demo shows. It runs each command that it prints, in the demo's folder."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from certification_pipeline.demo.folder import DemoFolder
from certification_pipeline.demo.production import FAN_OUT, LOWER_CAP, MISSPELLING, Mistake
from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project.dbt_process import warm_up
from certification_pipeline.reasons import Reason

_MODEL = "fct_fee_accrual_daily"
_TABLE = f"finance_marts.{_MODEL}"
_SIGNERS = ("preparer", "controller")


@dataclass(frozen=True)
class Story:
    demo: DemoFolder
    certify: Callable[[list[str]], int]
    """Runs a command, and returns its exit code."""

    def tell(self) -> None:
        print(f"1. A fee billing project and its production database go into {self.demo.path}.")
        warm_up(self.demo.settings)
        if earlier := self.demo.build():
            print(f"   The earlier demo is now in {earlier}.")
        with chdir(self.demo.path):
            self._certify_every_mart()
            self._close_last_month()
            self._edit_the_table()
            self._change_a_rate()
            self._misspell_a_column()
            self._merge_a_fan_out()
        print(_what_next(self.demo.path))

    def _certify_every_mart(self) -> None:
        print("\n2. Does the code meet the standards, and is each table what its code gives?")
        self._run("run --publish")
        print("\n3. Would the tests notice a wrong number?")
        self._run(f"mutate {_MODEL}")

    def _close_last_month(self) -> None:
        month = f"{_last_months_end():%Y-%m}"
        print(f"\n4. The books for {month} are closed, and two people sign.")
        if not shutil.which("ssh-keygen"):
            print("   Signing needs ssh-keygen, which is not installed.")
            self._run(f"close {month}")
            return
        preparer, controller = _appoint_signers(self.demo)
        self._run(f"close {month} --key {preparer}")
        self._run(f"approve {month} --key {controller}")

    def _edit_the_table(self) -> None:
        end = _last_months_end()
        print("\n5. Someone adds a cent to one row of that month. Is it still what was signed?")
        one_row = f"accrual_date = '{end}' and client_id = 7 and schedule_id = 1"
        with self._updated("fee_usd + 0.01", "fee_usd - 0.01", one_row):
            self._run("verify", exits=1)
        print("\n6. That is undone. Then someone doubles the oldest fees, which no test can see.")
        with self._updated("fee_usd * 2", "fee_usd / 2", f"accrual_date < '{end.replace(day=1)}'"):
            self._run(f"run {_MODEL}", exits=1)
        print("\n   With the table mended, the label returns.")
        self._run(f"run --publish {_MODEL}")

    def _change_a_rate(self) -> None:
        print("\n7. Someone changes one character of the fee logic. Which figures does that move?")
        with self._trying(LOWER_CAP):
            self._run("diff --base main")
            print("\n   Every test passes: they prove that discounts are capped, and no test could")
            print("   know which cap was agreed. But the change restates a closed month.")
            self._run(f"run {_MODEL}", exits=1)

    def _misspell_a_column(self) -> None:
        print("\n8. That is undone. Then someone misspells a column, which dbt would compile.")
        with self._trying(MISSPELLING):
            self._run(f"check {_MODEL}", exits=1)

    def _merge_a_fan_out(self) -> None:
        print(f'\n9. That is undone too. Then "{FAN_OUT.message}" is merged.')
        _apply(FAN_OUT, self.demo)
        self.demo.commit(FAN_OUT.message, FAN_OUT.path)
        self._run("status")
        print("\n   The label lapsed with the commit. Can it return?")
        self._run(f"run --publish {_MODEL}", exits=1)

    def _run(self, command: str, exits: int = 0) -> None:
        print(f"\n$ certify {command}", flush=True)
        if (code := self.certify(shlex.split(command))) != exits:
            reason = f"The demo expected that command to exit with {exits}, and it gave {code}."
            raise Inconclusive(Reason.CRASHED, reason)

    @contextmanager
    def _updated(self, fee: str, mended: str, rows: str) -> Iterator[None]:
        print(f"\n   update {_TABLE} set fee_usd = {fee} where {rows}")
        self.demo.execute(f"update {_TABLE} set fee_usd = {fee} where {rows}")
        yield
        self.demo.execute(f"update {_TABLE} set fee_usd = {mended} where {rows}")

    @contextmanager
    def _trying(self, mistake: Mistake) -> Iterator[None]:
        file = self.demo.path / mistake.path
        sound = file.read_bytes()
        _apply(mistake, self.demo)
        try:
            yield
        finally:
            file.write_bytes(sound)


def _apply(mistake: Mistake, demo: DemoFolder) -> None:
    mistake.apply(demo.path)
    print(f"\n   {mistake.path}\n   - {mistake.old}\n   + {mistake.new}")


def _appoint_signers(demo: DemoFolder) -> list[Path]:
    """Returns their keys, relative to the demo's folder."""
    keys = [(demo.settings.state_path / name).relative_to(demo.path) for name in _SIGNERS]
    for key in keys:
        make = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(key)]
        subprocess.run(make, check=True)
    lines = (f"{key.name}@example.com {key.with_suffix('.pub').read_text()}" for key in keys)
    Path("allowed_signers").write_text("".join(lines))
    with Path(POLICY_FILE).open("a") as policy:
        policy.write("\n  close:\n    signers: allowed_signers\n")
    demo.commit("FIN-150: Name who may sign a close", "allowed_signers", POLICY_FILE)
    return keys


def _last_months_end() -> date:
    return datetime.now(UTC).date().replace(day=1) - timedelta(1)


def _what_next(path: Path) -> str:
    command = Path(sys.argv[0])
    certify = shlex.quote(str(command.absolute())) if command.name == "certify" else "certify"
    return f"""
Try next:

  alias certify={certify}
  cd {shlex.quote(str(path))}
  git revert --no-edit HEAD && certify run     # mend it, and earn the label back
  certify history {_MODEL}
  certify audit --output evidence              # what an auditor gets
  certify demo --dir . --ui                    # Dagster, which certifies each commit by itself"""
