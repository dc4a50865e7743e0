"""The folder of evidence that an auditor is handed."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from certification_pipeline.audit import spreadsheet
from certification_pipeline.audit.summary import FILE_NAME, Summary
from certification_pipeline.audit.timeline import Period, Stretch, timeline
from certification_pipeline.audit.verification import CheckedChain
from certification_pipeline.ledger import Run, runs
from certification_pipeline.ledger.chain import PROJECT, digest
from certification_pipeline.ledger.events import (
    Entry,
    Held,
    Released,
    RunFinished,
    RunStarted,
    Triaged,
)
from certification_pipeline.ledger.standing import ModelState, fold
from certification_pipeline.render import html


@dataclass(frozen=True)
class ModelEvidence:
    state: ModelState
    stretches: list[Stretch]
    runs: list[spreadsheet.Cells]
    holds: list[Entry]


class Export:
    """Takes one chain at a time, so that no more than one is in memory."""

    def __init__(self, folder: Path, period: Period) -> None:
        self._folder = folder
        self._period = period
        self._models: list[ModelEvidence] = []
        (folder / "runs").mkdir()

    def add(self, chain: CheckedChain) -> None:
        with (self._folder / "events.jsonl").open("ab") as file:
            file.writelines(f"{body}\n".encode() for body in chain.bodies)
        if chain.subject == PROJECT:
            return
        stretches = timeline(chain.subject, chain.entries, self._period)
        deciding = {stretch.standing.run_id for stretch in stretches}
        shown = [
            self._write_page(run, chain)
            for run in _runs(chain)
            if run.start.run_id in deciding or self._overlaps(run)
        ]
        holds = [
            entry
            for entry in chain.entries
            if isinstance(entry.event, Held | Released) and self._within(entry.at)
        ]
        if shown or any(stretch.standing.code != "not_in_scope" for stretch in stretches):
            state = fold(chain.subject, (e for e in chain.entries if e.at < self._period.end))
            self._models.append(ModelEvidence(state, stretches, shown, holds))

    def finish(self, summary: Summary) -> None:
        spreadsheet.write_csv(
            self._folder / "runs.csv",
            spreadsheet.RUN_COLUMNS,
            (cells for model in self._models for cells in model.runs),
        )
        spreadsheet.write_csv(
            self._folder / "timeline.csv",
            spreadsheet.STRETCH_COLUMNS,
            (
                spreadsheet.stretch_cells(model.state.subject, stretch)
                for model in self._models
                for stretch in model.stretches
            ),
        )
        index = html.render("index.html", summary=summary, period=self._period, models=self._models)
        (self._folder / "index.html").write_text(index, encoding="utf-8")
        (self._folder / FILE_NAME).write_text(summary.model_dump_json(indent=1), encoding="utf-8")

    def _write_page(self, run: Run, chain: CheckedChain) -> spreadsheet.Cells:
        readable = re.sub(r"[^a-zA-Z0-9]+", "_", run.subject.split(".", 2)[-1])[:100]
        path = f"runs/{readable}-{digest(f'{run.subject} {run.start.run_id}')[:12]}.html"
        page = html.render("run.html", run=run, chain_is_broken=bool(chain.problems))
        (self._folder / path).write_text(page, encoding="utf-8")
        return spreadsheet.run_cells(run, path)

    def _within(self, time: datetime) -> bool:
        return self._period.start <= time < self._period.end

    def _overlaps(self, run: Run) -> bool:
        ended = run.outcome.finished_at if run.outcome else run.started_at
        return run.started_at < self._period.end and ended >= self._period.start


def _runs(chain: CheckedChain) -> list[Run]:
    by_run: dict[str, list[Entry]] = defaultdict(list)
    for entry in chain.entries:
        if isinstance(entry.event, RunStarted | Triaged):
            by_run[entry.event.run_id].append(entry)
        elif isinstance(entry.event, RunFinished):
            by_run[entry.event.outcome.run_id].append(entry)
    return [run for entries in by_run.values() if (run := runs.assemble(chain.subject, entries))]
