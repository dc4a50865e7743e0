"""The folder of evidence that an auditor is handed."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from certification_pipeline.audit import spreadsheet
from certification_pipeline.audit.period_pages import PeriodPage, period_pages
from certification_pipeline.audit.run_pages import RunPage, run_pages
from certification_pipeline.audit.summary import FILE_NAME, Summary
from certification_pipeline.audit.timeline import Dates, Stretch, across_renames, timeline
from certification_pipeline.audit.verification import CheckedChain
from certification_pipeline.ledger import Head, Run, heads
from certification_pipeline.ledger.answers import Label, Status, label_of
from certification_pipeline.ledger.chain import PROJECT
from certification_pipeline.ledger.closes import SignedClose, closes_in
from certification_pipeline.ledger.fold import fold
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline.exposures import exposure_statuses
from certification_pipeline.project.graph import Project
from certification_pipeline.render import html, periods


@dataclass(frozen=True)
class ModelSection:
    stretches: list[Stretch]
    pages: dict[str, RunPage]
    """By run id, and without their results, which are large."""
    verified: bool

    @property
    def state(self) -> ModelState:
        return self.stretches[-1].state

    @property
    def label(self) -> Label:
        """At the end of the audited dates."""
        last = self.stretches[-1]
        certified = self.verified and last.standing.certified
        reason = last.standing.reason if self.verified else "Its record failed verification."
        label = label_of(last.state, last.start)
        return label.model_copy(update={"certified": certified, "reason": reason})


class ExportWriter:
    """Takes one chain at a time, the project's first, so that no more than one is in memory."""

    def __init__(self, folder: Path, dates: Dates, only: Collection[str] = ()) -> None:
        self._folder = folder
        self._dates = dates
        self._only = only
        self._models: dict[str, ModelSection] = {}
        self._states: dict[str, ModelState] = {}
        """After every event, also those that came after the audited dates."""
        self._closes: dict[str, SignedClose] = {}
        self._head: Head | None = None
        self._runs: list[spreadsheet.Cells] = []

    def add(self, chain: CheckedChain) -> None:
        if self._only and chain.subject not in {PROJECT, *self._only}:
            return
        with (self._folder / "events.jsonl").open("ab") as file:
            file.writelines(f"{body}\n".encode() for body in chain.bodies)
        if chain.subject == PROJECT:
            self._closes, (self._head, _) = closes_in(chain.entries), heads.replay(chain.entries)
            return
        self._states[chain.subject] = fold(chain.subject, chain.entries)
        stretches = timeline(chain.subject, chain.entries, self._dates)
        model = ModelSection(stretches, {}, verified=not chain.problems)
        for page in self._needed(list(run_pages(chain)), stretches):
            self._write_run(page, model)
        was_in_scope = any(stretch.state.in_scope for stretch in stretches)
        if was_in_scope or model.pages or not model.verified:
            self._models[chain.subject] = model

    def finish(self, summary: Summary, project: Project) -> None:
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
        kept = {s: head for s, head in summary.chains.items() if s in {PROJECT, *self._states}}
        summary = summary.model_copy(update={"chains": kept})
        status = Status(at=self._dates.end, models=tuple(self._labels()))
        index = html.render(
            "index.html",
            summary=summary,
            dates=self._dates,
            head=self._head,
            models=models,
            is_partial=bool(self._only),
            periods=list(self._write_periods(summary)),
            exposures=[] if self._only else list(exposure_statuses(project, status)),
        )
        self._write("index.html", index)
        self._write(FILE_NAME, summary.model_dump_json(indent=1))

    def _write(self, name: str, text: str) -> None:
        """Byte for byte on every system, since some files are signed."""
        (self._folder / name).parent.mkdir(exist_ok=True)
        (self._folder / name).write_bytes(text.encode())

    def _needed(self, pages: list[RunPage], stretches: list[Stretch]) -> list[RunPage]:
        """Those of the dates, those that their labels rest on, and those with their tickets."""
        deciding = {stretch.standing.run_id for stretch in stretches}
        shown = [p for p in pages if p.run.start.run_id in deciding or self._overlaps(p.run)]
        names = {each.file_name for page in shown for each in (page, page.last_change) if each}
        return [page for page in pages if page.file_name in names]

    def _overlaps(self, run: Run) -> bool:
        ended = run.outcome.finished_at if run.outcome else run.started_at
        return run.started_at < self._dates.end and ended >= self._dates.start

    def _write_run(self, page: RunPage, model: ModelSection) -> None:
        path, hold = f"runs/{page.file_name}", model.state.label.hold
        text = html.render("run.html", page=page, verified=model.verified, hold_at_end=hold)
        self._write(path, text)
        self._runs.append(spreadsheet.run_cells(page.run, path, page.tickets, model.verified))
        model.pages[page.run.start.run_id] = replace(page, run=replace(page.run, result=None))

    def _write_periods(self, summary: Summary) -> Iterator[PeriodPage]:
        runs = {id_: page for model in self._models.values() for id_, page in model.pages.items()}
        damaged = {problem.subject for problem in summary.problems}
        for page in period_pages(self._states, self._closes, damaged):
            text = html.render("period.html", page=page, summary=summary, runs=runs, words=periods)
            self._write(page.file_name, text)
            for name, content in (file for close in page.closes for file in close.files()):
                self._write(name, content)
            yield page

    def _labels(self) -> Iterator[Label]:
        """At the end of the dates, and under today's names, by which the exposures know them."""
        for subject, state in self._states.items():
            names = [subject, *(name.subject for name in reversed(state.formerly))]
            known = [self._models[name] for name in names if name in self._models]
            if state.in_scope or (known and not known[0].verified):
                then = next((m for m in known if m.state.in_scope or not m.verified), None)
                label = then.label if then else label_of(ModelState(subject), self._dates.end)
                yield label.model_copy(update={"subject": subject})

    def _under_present_names(self) -> list[ModelSection]:
        """A renamed model has one timeline, under the name that it had when the dates ended."""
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
            models[subject] = ModelSection(
                across_renames(model.stretches, before),
                {run_id: page for part in parts for run_id, page in part.pages.items()},
                all(part.verified for part in parts),
            )
            for name in (name for name, each in former.items() if each.state.renamed_to):
                models.pop(name, None)
        return list(models.values())
