"""The folder of evidence that an auditor is handed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from certification_pipeline.audit import spreadsheet
from certification_pipeline.audit.summary import FILE_NAME, Summary
from certification_pipeline.audit.timeline import Period, Stretch, across_renames, timeline
from certification_pipeline.audit.verification import CheckedChain
from certification_pipeline.ledger import Run, runs
from certification_pipeline.ledger.chain import PROJECT, digest
from certification_pipeline.ledger.events import Entry, Hold, RunFinished, RunStarted, Triaged
from certification_pipeline.ledger.fold import advance
from certification_pipeline.ledger.state import ModelState, name_of
from certification_pipeline.render import html


@dataclass(frozen=True)
class RunPage:
    run: Run
    tickets: list[str]
    hold: Hold | None
    """The one that stood when the run ended."""
    last_change: "RunPage | None"
    """For a renewal, the earlier run that traced the last change to the model."""

    @property
    def file_name(self) -> str:
        readable = re.sub(r"[^a-zA-Z0-9]+", "_", name_of(self.run.subject))[:100]
        return f"{readable}-{digest(f'{self.run.subject} {self.run.start.run_id}')[:12]}.html"


@dataclass(frozen=True)
class ModelEvidence:
    stretches: list[Stretch]
    pages: dict[str, RunPage]
    """By run id, and without their results, which are large."""
    verified: bool

    @property
    def state(self) -> ModelState:
        return self.stretches[-1].state


class Export:
    """Takes one chain at a time, so that no more than one is in memory."""

    def __init__(self, folder: Path, period: Period) -> None:
        self._folder = folder
        self._period = period
        self._models: dict[str, ModelEvidence] = {}
        self._runs: list[spreadsheet.Cells] = []
        (folder / "runs").mkdir()

    def add(self, chain: CheckedChain) -> None:
        with (self._folder / "events.jsonl").open("ab") as file:
            file.writelines(f"{body}\n".encode() for body in chain.bodies)
        if chain.subject == PROJECT:
            return
        stretches = timeline(chain.subject, chain.entries, self._period)
        model = ModelEvidence(stretches, {}, verified=not chain.problems)
        for page in self._needed(list(_pages(chain)), stretches):
            self._write(page, model)
        was_in_scope = any(stretch.state.in_scope for stretch in stretches)
        if was_in_scope or model.pages or not model.verified:
            self._models[chain.subject] = model

    def finish(self, summary: Summary) -> None:
        models = self._under_present_names()
        spreadsheet.write_csv(self._folder / "runs.csv", spreadsheet.RUN_COLUMNS, self._runs)
        spreadsheet.write_csv(
            self._folder / "timeline.csv",
            spreadsheet.STRETCH_COLUMNS,
            (
                spreadsheet.stretch_cells(model.state.subject, stretch, model.verified)
                for model in models
                for stretch in model.stretches
            ),
        )
        index = html.render("index.html", summary=summary, period=self._period, models=models)
        (self._folder / "index.html").write_text(index, encoding="utf-8")
        (self._folder / FILE_NAME).write_text(summary.model_dump_json(indent=1), encoding="utf-8")

    def _needed(self, pages: list[RunPage], stretches: list[Stretch]) -> list[RunPage]:
        """Those of the period, those that its labels rest on, and those with their tickets."""
        deciding = {stretch.standing.run_id for stretch in stretches}
        shown = [p for p in pages if p.run.start.run_id in deciding or self._overlaps(p.run)]
        names = {each.file_name for page in shown for each in (page, page.last_change) if each}
        return [page for page in pages if page.file_name in names]

    def _overlaps(self, run: Run) -> bool:
        ended = run.outcome.finished_at if run.outcome else run.started_at
        return run.started_at < self._period.end and ended >= self._period.start

    def _write(self, page: RunPage, model: ModelEvidence) -> None:
        hold = model.state.label.hold
        text = html.render("run.html", page=page, verified=model.verified, hold_at_end=hold)
        path = f"runs/{page.file_name}"
        (self._folder / path).write_text(text, encoding="utf-8")
        self._runs.append(spreadsheet.run_cells(page.run, path, page.tickets, model.verified))
        model.pages[page.run.start.run_id] = replace(page, run=replace(page.run, result=None))

    def _under_present_names(self) -> list[ModelEvidence]:
        """A renamed model has one timeline, under the name that it had when the period ended."""
        models = dict(self._models)
        for subject, model in self._models.items():
            last_events = {name.subject: name.through for name in model.state.formerly}
            former = {s: self._models[s] for s in last_events if s != subject and s in self._models}
            if not former:
                continue
            before = (
                stretch
                for name, each in former.items()
                for stretch in each.stretches
                if stretch.state.position <= last_events[name]
            )
            parts = [*former.values(), model]
            models[subject] = ModelEvidence(
                across_renames(model.stretches, before),
                {run_id: page for part in parts for run_id, page in part.pages.items()},
                all(part.verified for part in parts),
            )
            for name in (name for name, each in former.items() if each.state.renamed_to):
                models.pop(name, None)
        return list(models.values())


def _pages(chain: CheckedChain) -> Iterator[RunPage]:
    holds, state = {}, ModelState(chain.subject)
    for entry in chain.entries:
        state = advance(state, entry)
        if isinstance(entry.event, RunFinished):
            holds[entry.event.outcome.run_id] = state.label.hold
    last_change = None
    for run in _runs(chain):
        gate = run.result and run.result.gate("traceability")
        commits = (gate and gate.commits) or ()
        is_renewal = gate is not None and gate.status == "passed" and not commits
        tickets = sorted({ticket for commit in commits for ticket in commit.tickets})
        page = RunPage(
            run, tickets, holds.get(run.start.run_id), last_change if is_renewal else None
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
