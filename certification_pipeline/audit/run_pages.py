"""What each run's page says beyond the run's own result."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from certification_pipeline.audit.verification import CheckedChain
from certification_pipeline.ledger import Run, runs
from certification_pipeline.ledger.chain import digest
from certification_pipeline.ledger.events import (
    Entry,
    Hold,
    RunFinished,
    RunStarted,
    Scored,
    Triaged,
)
from certification_pipeline.ledger.fold import advance
from certification_pipeline.ledger.state import ModelState, name_of
from certification_pipeline.report.mutation import Score


@dataclass(frozen=True)
class RunPage:
    run: Run
    tickets: list[str]
    hold: Hold | None
    """The one that stood when the run ended."""
    score: Score | None
    """Of the code that it ran on, whenever that was measured."""
    last_change: "RunPage | None"
    """For a renewal, the earlier run that traced the last change to the model."""

    @property
    def file_name(self) -> str:
        return page_name(name_of(self.run.subject), f"{self.run.subject} {self.run.start.run_id}")


def page_name(title: str, identity: str) -> str:
    """Safe on any file system, and never the same for two identities."""
    return f"{re.sub(r'[^a-zA-Z0-9-]+', '_', title)[:100]}-{digest(identity)[:12]}.html"


def run_pages(chain: CheckedChain) -> Iterator[RunPage]:
    holds, scores, state = {}, {}, ModelState(chain.subject)
    for entry in chain.entries:
        state = advance(state, entry)
        if isinstance(entry.event, RunFinished):
            holds[entry.event.outcome.run_id] = state.label.hold
        elif isinstance(entry.event, Scored):
            scores[entry.event.fingerprint] = entry.event.score
    last_change = None
    for run in _runs(chain):
        gate = run.result.gate("traceability") if run.result else None
        commits = (gate and gate.commits) or ()
        is_renewal = gate is not None and gate.status == "passed" and not commits
        page = RunPage(
            run,
            sorted({ticket for commit in commits for ticket in commit.tickets}),
            holds.get(run.start.run_id),
            scores.get(run.start.fingerprint or ""),
            last_change if is_renewal and run.mode == "certification" else None,
        )
        if commits and run.verdict == "certified":
            last_change = page
        yield page


def _runs(chain: CheckedChain) -> list[Run]:
    by_run: dict[str, list[Entry]] = defaultdict(list)
    for entry in chain.entries:
        if isinstance(entry.event, RunStarted | Triaged):
            by_run[entry.event.run_id].append(entry)
        elif isinstance(entry.event, RunFinished):
            by_run[entry.event.outcome.run_id].append(entry)
    return [run for entries in by_run.values() if (run := runs.assemble(chain.subject, entries))]
