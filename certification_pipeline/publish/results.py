"""A model's events as the results of its checks. The same events always give the same results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from certification_pipeline.ledger.answers import label_of
from certification_pipeline.ledger.events import Entry, RunFinished
from certification_pipeline.ledger.standing import Standing, minute, standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.timeline import moments
from certification_pipeline.publish.assertions import (
    CheckResult,
    ResultType,
    finding_details,
    millis,
)
from certification_pipeline.report import Result
from certification_pipeline.report.mutation import score_sentence

LABEL = "certified"

_RESULT_OF_STATUS: dict[str, ResultType] = {
    "passed": "SUCCESS",
    "failed": "FAILURE",
    "inconclusive": "ERROR",
    "not_run": "ERROR",  # silence would leave an earlier run's pass on show
}


def label_description(state: ModelState, now: datetime) -> str:
    """DataHub changes only when something publishes, so this must stay true by itself."""
    label = label_of(state, now)
    said = [f"The model is not certified. {label.reason}"]
    if label.certified:
        until = label.expires_at and f" until {minute(label.expires_at)}, and not after that"
        said = [f"Certified{until} unless renewed." if until else "Certified."]
        said += label.claims_in_words()
    if label.closed_through:
        said.append(f"It is closed through {label.closed_through}.")
    return " ".join(filter(None, [*said, score_sentence(state.score)]))


def gate_results(entries: Iterable[Entry]) -> Iterator[tuple[str, CheckResult]]:
    """Each is dated by its run's start, so that a slow old run stays behind a newer one."""
    for entry in entries:
        if isinstance(entry.event, RunFinished) and entry.event.outcome.mode == "certification":
            run = entry.event.outcome
            for gate in Result.model_validate(entry.event.result).gates:
                if result_type := _RESULT_OF_STATUS.get(gate.status):
                    details = {
                        "status": gate.status,
                        "reason": gate.reason,
                        "reason_code": gate.reason_code,
                        "commit": run.commit,
                        "fingerprint": run.fingerprint,
                        **finding_details(gate.findings),
                    }
                    yield (
                        "static_gates" if gate.gate == "static" else gate.gate,
                        CheckResult(
                            millis(run.started_at), result_type, run.run_id, details, run.link
                        ),
                    )


def label_results(subject: str, entries: Sequence[Entry], now: datetime) -> list[CheckResult]:
    """One for each change of standing or of its facts, each later than the one before."""
    results: list[CheckResult] = []
    last = None
    for time, state, _ in moments(subject, entries, max(now, *(entry.at for entry in entries))):
        current = standing(state, time)  # as it was known then, since results are only ever added
        # Before its first verdict a model has no label to lose, and nothing to be red for.
        has_begun = last or state.schedule.last_finished or state.label.hold
        facts = _facts(state, time)
        if has_begun and (current, state.label.deciding, facts) != last:
            at = max(millis(time), results[-1].millis + 1 if results else 0)
            results.append(_label_result(at, state, current, facts))
            last = (current, state.label.deciding, facts)
    return results


def _facts(state: ModelState, time: datetime) -> dict[str, str]:
    label = label_of(state, time)
    facts = {f"claim: {name}": str(held) for name, held in label.claims.items() if label.certified}
    if label.closed_through:
        facts["closed_through"] = str(label.closed_through)
    return facts | {"mutation_score": str(state.score or score_sentence(None))}


def _label_result(
    at: int, state: ModelState, current: Standing, facts: Mapping[str, str]
) -> CheckResult:
    inconclusive = current.code == "inconclusive"
    run = state.schedule.last_finished if inconclusive else state.label.deciding
    head = state.label.unparsed or state.label.code
    details = {
        "status": current.code,
        "reason": current.reason,
        "commit": run.commit if run else head.commit if head else None,
        "expires_at": current.expires_at.isoformat() if current.expires_at else None,
        **facts,
    }
    return CheckResult(
        at,
        "SUCCESS" if current.certified else "ERROR" if inconclusive else "FAILURE",
        run.run_id if run else f"{current.code}-{at}",
        details,
        run.link if run else None,
    )
