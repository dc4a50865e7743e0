"""What `status` and `history` print."""

from collections.abc import Iterator, Sequence

from certification_pipeline.ledger.standing import minute
from certification_pipeline.report.labels import History, Label, PastRun, Status


def status_text(status: Status) -> str:
    held = sum(model.certified for model in status.models)
    where = f" at {status.head[:8]}" if status.head else ""
    closing = [f"{held:,} of {len(status.models):,} certified{where}, as of {minute(status.at)}."]
    if soon := status.expiring_soon:
        closing.append(f"Expiring within a week: {', '.join(model.name for model in soon)}.")
    return lines([*_aligned(list(map(_label, status.models))), "", *closing, *status.notes])


def history_text(history: History) -> str:
    if not history.runs:
        return lines([f"{history.subject} has no runs yet."])
    header = ("started", "verdict", "mode", "commit", "by", "")
    more = ["", "There are older runs. --limit 0 shows them all."] if history.more else []
    return lines([history.subject, "", *_aligned([header, *map(_run, history.runs)]), *more])


def lines(texts: Sequence[str]) -> str:
    """Users' text can neither steer the terminal nor pass for a line of its own."""
    return "".join("".join(c if c.isprintable() else " " for c in text) + "\n" for text in texts)


def _label(model: Label) -> tuple[str, ...]:
    until = f" Valid until {minute(model.expires_at)}." if model.expires_at else ""
    return "certified" if model.certified else "not certified", model.name, model.reason + until


def _run(run: PastRun) -> tuple[str, ...]:
    cells = (run.verdict, run.mode, run.commit and run.commit[:8], run.started_by)
    return minute(run.started_at), *(cell or "-" for cell in cells), run.reason or ""


def _aligned(rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
