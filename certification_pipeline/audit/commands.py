"""One pass over the ledger that verifies it and, if asked, exports it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from certification_pipeline.audit.export import ExportWriter
from certification_pipeline.audit.summary import FILE_NAME, Summary
from certification_pipeline.audit.timeline import Dates
from certification_pipeline.audit.verification import CheckedChain, Problem, check_chains
from certification_pipeline.errors import InputError
from certification_pipeline.ledger import Ledger, LedgerView, stored
from certification_pipeline.ledger.chain import PROJECT
from certification_pipeline.ledger.fold import fold
from certification_pipeline.ledger.selection import known_models, select
from certification_pipeline.project.graph import Project
from certification_pipeline.settings import Settings

_EXPORTED = ("runs", "closes", "runs.csv", "timeline.csv", "events.jsonl", "index.html", FILE_NAME)


@dataclass(frozen=True)
class AuditRequest:
    models: Sequence[str] = ()
    first: date | None = None
    last: date | None = None
    output: Path | None = None
    against: Path | None = None
    rebuild: bool = False


def audit(
    settings: Settings, request: AuditRequest, progress: Callable[[str], None]
) -> tuple[Summary, bool]:
    """Also says whether an export was written."""
    earlier = Summary.load(request.against) if request.against else None
    with (Ledger if request.rebuild else LedgerView).of(settings, create=False) as ledger:
        for subject in rebuild(ledger, earlier) if request.rebuild else ():
            progress(f"Rebuilt the stored state of {subject}.")
        dates = dates_of(ledger, request.first, request.last)
        only = chains_of(ledger, request.models)
        if request.output is None:
            return verify(ledger, earlier), False
        return export(ledger, request.output, dates, earlier, only)


def verify(
    ledger: Ledger,
    earlier: Summary | None = None,
    visit: Callable[[CheckedChain], None] = lambda _: None,
) -> Summary:
    chains, events = {}, 0
    problems: list[Problem] = []
    for chain in check_chains(ledger, earlier.chains if earlier else {}):
        visit(chain)
        events += len(chain.bodies)
        problems += chain.problems
        if chain.head:
            chains[chain.subject] = chain.head
    if not events and not problems:
        raise InputError(f"The ledger {ledger.database.name} has no events to audit.")
    return Summary(
        audited_at=ledger.now(),
        intact=not problems,
        events=events,
        problems=tuple(problems),
        compared_with=earlier.audited_at if earlier else None,
        chains=chains,
    )


def rebuild(ledger: Ledger, earlier: Summary | None = None) -> list[str]:
    """Fold intact chains anew where their stored state is wrong. Returns their subjects."""
    problems = verify(ledger, earlier).problems
    subjects = [problem.subject for problem in problems if problem.code == "state_differs"]
    for subject in subjects:
        stored.rebuild(ledger, subject)
    return subjects


def dates_of(ledger: Ledger, first: date | None, last: date | None) -> Dates:
    """Whole UTC days, from the first event's by default, and never beyond now."""
    now = ledger.now()
    if first and last and first > last:
        raise InputError(f"--from {first} is after --to {last}.")
    if first and first > now.date():
        raise InputError(f"--from {first} is in the future.")
    first = first or min(stored.first_time(ledger) or now, now).date()
    if last is None or last >= now.date():
        return Dates(_midnight(first), now)
    return Dates(_midnight(min(first, last)), _midnight(last) + timedelta(days=1))


def chains_of(ledger: Ledger, selectors: Sequence[str]) -> set[str]:
    """Of the models, under their former names too. It works on a damaged ledger."""
    if not selectors:
        return set()
    models = (chain for chain in check_chains(ledger, {}) if chain.subject != PROJECT)
    folded = {chain.subject: fold(chain.subject, chain.entries) for chain in models}
    states = select(known_models(ledger, folded), selectors)
    if unknown := [state.name for state in states if state.subject not in folded]:
        raise InputError(f"The ledger has no events of {unknown[0]}, so there is nothing to audit.")
    former = (name.subject for state in states for name in state.formerly)
    return {*former, *(state.subject for state in states)}


def export(
    ledger: Ledger,
    folder: Path,
    dates: Dates,
    earlier: Summary | None = None,
    only: Collection[str] = (),
) -> tuple[Summary, bool]:
    """Also says whether the folder was written.

    An export that is already there is evidence: it is replaced only by one that holds all of its
    events.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        replaced = _export_in(folder)
        if replaced and only and replaced.chains.keys() - {PROJECT, *only}:
            raise InputError(f"The export in {folder} has other models. Export to a new folder.")
        if replaced and earlier and not (checked := verify(ledger, replaced)).intact:
            return checked, False
        with TemporaryDirectory(dir=folder, prefix=".") as scratch:
            writer = ExportWriter(Path(scratch), dates, only)
            summary = verify(ledger, earlier or replaced, writer.add)
            if replaced and not summary.intact:
                return summary, False
            writer.finish(summary, _graph(ledger))
            _move(Path(scratch), folder)
    except OSError as error:
        raise InputError(f"Cannot export to {folder}: {error.strerror}.") from error
    return summary, True


def _graph(ledger: Ledger) -> Project:
    """It is no part of the record, so damage to it costs the export only its exposures."""
    with suppress(ValueError, TypeError):
        return known_models(ledger, {}).project
    return Project("", "", {})


def _export_in(folder: Path) -> Summary | None:
    if (folder / FILE_NAME).exists():
        return Summary.load(folder)
    if taken := next((name for name in _EXPORTED if (folder / name).exists()), None):
        raise InputError(f"{folder / taken} is in the way. Export to a new folder.")
    return None


def _move(scratch: Path, folder: Path) -> None:
    (folder / "runs").mkdir(exist_ok=True)
    for page in (folder / "runs").glob("*-????????????.html"):
        page.unlink()
    for file in [path for path in scratch.rglob("*") if path.is_file()]:
        target = folder / file.relative_to(scratch)
        target.parent.mkdir(exist_ok=True)
        file.replace(target)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
