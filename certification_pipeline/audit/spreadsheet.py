"""Runs and stretches as CSV rows, in which no cell can act as a formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from certification_pipeline.audit.timeline import Stretch
from certification_pipeline.ledger import Run
from certification_pipeline.report import GATES
from certification_pipeline.report.claims import CLAIMS

RUN_COLUMNS = (
    *("model", "run_id", "mode", "verdict", "started_utc", "finished_utc", "started_by"),
    *("commit", "fingerprint", *GATES, "reason", "tickets", "waivers", "bytes_billed"),
    *("expires_utc", "page", *(f"claim_{claim}" for claim in CLAIMS)),
)
STRETCH_COLUMNS = (
    *("model", "from_utc", "until_utc", "certified", "reason_code", "reason"),
    *("run_id", "what_happened", "known_as"),
)
UNVERIFIED = "unverified"

# Where the list separator is not a comma, a spreadsheet starts a new cell inside ours.
_FORMULA = re.compile(r"(^|; ?)([\"']*[=+\-@\uff1d\uff0b\uff0d\uff20])")

Cells = dict[str, object]


def run_cells(run: Run, page: str, tickets: Sequence[str], verified: bool) -> Cells:
    cells: Cells = {
        "model": run.subject,
        "run_id": run.start.run_id,
        "mode": run.mode,
        "verdict": run.verdict if verified else UNVERIFIED,
        "started_utc": run.started_at,
        "started_by": run.start.started_by,
        "commit": run.start.commit,
        "fingerprint": run.start.fingerprint,
        "page": page,
    }
    if run.outcome is None or run.result is None or not verified:
        return cells
    return {
        **cells,
        **{gate.gate: gate.status for gate in run.result.gates},
        **{f"claim_{claim}": state for claim, state in run.result.claims.items()},
        "finished_utc": run.outcome.finished_at,
        "reason": run.outcome.reason,
        "tickets": " ".join(tickets),
        "waivers": " | ".join(
            f"{finding.rule} ({waiver.approver}, through {waiver.expires}): {waiver.reason}"
            for finding in run.result.findings
            if (waiver := finding.waiver)
        ),
        "bytes_billed": run.outcome.bytes_billed,
        "expires_utc": run.outcome.expires_at,
    }


def stretch_cells(subject: str, stretch: Stretch, verified: bool) -> Cells:
    label = stretch.standing
    cells: Cells = {
        "model": subject,
        "from_utc": stretch.start,
        "until_utc": stretch.end,
        "certified": "yes" if label.certified else "unknown" if label.code == "unknown" else "no",
        "reason_code": label.code,
        "reason": label.reason,
        "run_id": label.run_id,
        "what_happened": stretch.happened,
        "known_as": stretch.state.subject,
    }
    if verified:
        return cells
    reason = f"Its record failed verification. It now says: {label.reason}"
    return cells | {"certified": UNVERIFIED, "reason_code": UNVERIFIED, "reason": reason}


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # the mark is for Excel
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({column: _text(value) for column, value in row.items()} for row in rows)


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    words = "" if value is None else str(value).replace("\0", " ")
    return _FORMULA.sub(r"\1'\2", " ".join(words.split()))
