"""One pass over the ledger that verifies it and, if asked, exports it."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from certification_pipeline.audit.export import Export
from certification_pipeline.audit.summary import FILE_NAME, Summary
from certification_pipeline.audit.timeline import Period
from certification_pipeline.audit.verification import CheckedChain, Problem, check_chains
from certification_pipeline.errors import InputError
from certification_pipeline.ledger import Ledger, stored

_EXPORTED = ("runs", "runs.csv", "timeline.csv", "events.jsonl", "index.html", FILE_NAME)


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


def period_of(ledger: Ledger, first: date | None, last: date | None) -> Period:
    """Whole UTC days, from the first event's by default, and never beyond now."""
    now = ledger.now()
    if first and last and first > last:
        raise InputError(f"--from {first} is after --to {last}.")
    if first and first > now.date():
        raise InputError(f"--from {first} is in the future.")
    first = first or min(stored.first_time(ledger) or now, now).date()
    if last is None or last >= now.date():
        return Period(_midnight(first), now)
    return Period(_midnight(min(first, last)), _midnight(last) + timedelta(days=1))


def export(
    ledger: Ledger, folder: Path, period: Period, earlier: Summary | None = None
) -> tuple[Summary, bool]:
    """Also says whether the folder was written.

    An export that is already there is evidence: it is replaced only if the ledger still holds
    all of its events.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        replaced = _export_in(folder)
        if replaced and earlier and not (checked := verify(ledger, replaced)).intact:
            return checked, False
        with TemporaryDirectory(dir=folder, prefix=".") as scratch:
            evidence = Export(Path(scratch), period)
            summary = verify(ledger, earlier or replaced, evidence.add)
            if replaced and not summary.intact:
                return summary, False
            evidence.finish(summary)
            _move(Path(scratch), folder)
    except OSError as error:
        raise InputError(f"Cannot export to {folder}: {error.strerror}.") from error
    return summary, True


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
    for file in [*(scratch / "runs").iterdir(), *(scratch / name for name in _EXPORTED[1:])]:
        file.replace(folder / file.relative_to(scratch))


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
