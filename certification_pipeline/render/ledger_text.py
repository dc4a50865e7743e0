"""What `status` and `history` print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from certification_pipeline.ledger.answers import Label, Status
from certification_pipeline.ledger.history import History, PastEvent, PastRun
from certification_pipeline.ledger.standing import minute
from certification_pipeline.ledger.state import name_of
from certification_pipeline.render.plain import lines, table
from certification_pipeline.report.claims import CLAIMS
from certification_pipeline.words import some

_CLAIM_WORDS = {claim: claim.replace("_", " ") for claim in CLAIMS} | {
    "names": "names in the catalog",
    "production_fresh": "freshness",
    "reconciled": "reconciliation",
}


def status_text(status: Status) -> str:
    held = sum(model.certified for model in status.models)
    where = f" at {status.head[:8]}" if status.head else ""
    closing = [f"{held:,} of {len(status.models):,} certified{where}, as of {minute(status.at)}."]
    if soon := status.expiring_soon:
        closing.append(f"Expiring within a week: {', '.join(model.name for model in soon)}.")
    closing.append(f"The ledger is {status.ledger}.")
    labels = table(row for model in status.models for row in _label(model))
    return lines([*labels, "", *_claims(status.models), *closing, *status.notes])


def history_text(history: History) -> str:
    dated = [(run.started_at, _run(run)) for run in history.runs]
    dated += [(event.at, _event(event)) for event in history.events]
    if not dated:
        return lines([f"{history.subject} has no runs yet."])
    rows = [(minute(at), *cells) for at, cells in sorted(dated, reverse=True)]
    header = ("time", "what", "mode", "commit", "by", "tickets", "")
    more = ["", "There are older runs. --limit 0 shows them all."] if history.more else []
    return lines([history.subject, "", *table([header, *rows]), *more])


def _label(model: Label) -> Iterator[tuple[str, str, str]]:
    until = f" Valid until {minute(model.expires_at)}." if model.expires_at else ""
    yield "certified" if model.certified else "not certified", model.name, model.reason + until
    yield from (("", "", remark) for remark in _remarks(model))


def _remarks(model: Label) -> Iterator[str]:
    if model.closed_through:
        yield f"It is closed through {model.closed_through}."
    for waiver in model.waivers:
        yield (
            f"It rests on a waiver of `{waiver.rule}` by {waiver.approver}, "
            f"until {waiver.expires}: {waiver.reason}"
        )
    if behind := model.production_behind:
        yield f"Production is behind the code. Rebuild {some(map(name_of, behind))}."
    if model.awaits:
        yield f"It is due a run on the rebuilt {some(map(name_of, model.awaits))}."


def _claims(models: Sequence[Label]) -> list[str]:
    """In full for one model. For several, only what their runs did not check."""
    certified = [model for model in models if model.certified]
    if len(models) == 1:
        said = certified[0].claims_in_words() if certified else []
    else:
        names = defaultdict(list)
        for model in certified:
            gaps = (_CLAIM_WORDS[c] for c, state in model.claims.items() if state == "unchecked")
            names[", ".join(gaps)].append(model.name)
        said = [f"Not checked for {some(alike)}: {gaps}." for gaps, alike in names.items() if gaps]
    return [*said, ""] if said else []


def _run(run: PastRun) -> tuple[str, ...]:
    cells = (run.mode, run.commit and run.commit[:8], run.started_by, some(run.tickets))
    return run.verdict, *(cell or "-" for cell in cells), run.reason or ""


def _event(event: PastEvent) -> tuple[str, ...]:
    return event.kind, "-", "-", event.by or "-", "-", event.reason
