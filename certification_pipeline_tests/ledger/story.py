"""Plays out heads and runs on a ledger, by a clock that the test moves."""

import tempfile
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from pathlib import Path

from certification_pipeline.ledger import Ledger, ParsedHead
from certification_pipeline.ledger.events import ModelAtHead
from certification_pipeline.ledger.new_head import Commits
from certification_pipeline.ledger.sqlite_file import SqliteFile
from certification_pipeline.ledger.standing import standing
from certification_pipeline.policy import Policy
from certification_pipeline.report import Finding, GateResult, Result

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
POLICY = Policy(applies_to=("models/**",))
CHILDREN = {"stg_rates": ["fct_fees"], "fct_fees": ["rpt_fees"]}
GATE = {
    "certified": GateResult(gate="static", status="passed"),
    "passed": GateResult(gate="static", status="passed"),
    "failed": GateResult.judge(
        "static", [Finding(rule="owner", severity="error", message="None.")]
    ),
    "inconclusive": GateResult(
        gate="sandbox", status="inconclusive", reason="Down.", reason_code="warehouse_unavailable"
    ),
}


def uid(name):
    return f"model.finance.{name}"


def descendants(subjects):
    children = [uid(c) for s in subjects for c in CHILDREN.get(s.split(".")[-1], ())]
    return [*children, *descendants(children)] if children else []


def parsed(**fingerprints):
    """Models named `stg_…` are outside `applies_to`."""
    in_scope = {
        uid(name): ModelAtHead(
            fingerprint=fingerprint,
            name=name,
            path=f"models/marts/{name}.sql",
            owner="finance-data",
            relation=f"prod.marts.{name}",
            platform="bigquery",
        )
        for name, fingerprint in fingerprints.items()
        if not name.startswith("stg_")
    }
    return ParsedHead({uid(n): f for n, f in fingerprints.items()}, in_scope, descendants)


@cache
def _empty_ledger():
    with tempfile.TemporaryDirectory() as folder:
        Ledger(f"sqlite:///{folder}/ledger.db").close()
        return Path(folder, "ledger.db").read_bytes()


class Story:
    def __init__(self, url, start=START):
        if (file := SqliteFile.named_by(url)) and not file.path.exists():
            file.path.write_bytes(_empty_ledger())  # which is faster than the migrations
        self.url = url
        self.time = start
        self.ledger = Ledger(url, clock=self.tick)
        self.numbers = count(1)

    def tick(self):
        self.time += timedelta(seconds=1)
        return self.time

    def wait(self, **duration):
        self.time += timedelta(**duration)

    def new_commit(self):
        return f"{next(self.numbers):08x}" * 5

    def head(self, seen_at=None, commit=None, committed_at=None, **fingerprints):
        commit = commit or self.new_commit()
        seen_at, last = seen_at or self.tick(), self.ledger.last_head()
        commits = Commits(last and last.commit, first_at=committed_at or seen_at)
        return self.ledger.record_head(commit, seen_at, parsed(**fingerprints), commits)

    def broken_head(self, problem="Bad YAML."):
        return self.ledger.record_unparsed_head(self.new_commit(), self.tick(), problem)

    def start(self, name="fct_fees", policy=POLICY, **given):
        """Returns what `finish` needs."""
        model, head = self.state(name).model, self.ledger.last_head()
        run = {
            "run_id": f"run-{next(self.numbers)}",
            "mode": "certification",
            "commit": head and head.commit,
            "fingerprint": model and model.fingerprint,
            "started_by": "ci@example.com",
        } | given
        self.ledger.start_run(uid(name), policy=policy, **run)
        return run | {"subject": uid(name), "name": name, "started_at": self.time}

    def finish(self, run, verdict="certified", gates=None):
        gates = gates or [GATE[verdict]]
        result = Result(**run, verdict=verdict, gates=gates, finished_at=self.time)
        self.ledger.finish_run(result)
        return result

    def run(self, name="fct_fees", verdict="certified", gates=None, **given):
        return self.finish(self.start(name, **given), verdict, gates)

    def state(self, name="fct_fees"):
        return self.ledger.state(uid(name))

    def code(self, name="fct_fees"):
        return standing(self.state(name), self.time).code
