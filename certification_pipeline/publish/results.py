"""A model's events as the results of its checks. The same events always give the same results."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from certification_pipeline.ledger.events import Entry, RunFinished
from certification_pipeline.ledger.standing import ModelState, Standing, advance, standing
from certification_pipeline.publish.assertions import CheckResult, ResultType, described, millis
from certification_pipeline.report import Result

LABEL = "certified"
DESCRIPTIONS = {
    "static_gates": "The model meets the standards for names, owner, docs, contract and tests.",
    "catalog": "No table or column that the model reads is contradicted by the catalog.",
    "sandbox": (
        "The model builds and passes its tests on production inputs, "
        "and the production table holds its grain and is fresh."
    ),
    "traceability": "Every change to the model since its last certification cites a ticket.",
    LABEL: "The model's present code holds a certificate that has not expired and is not on hold.",
}

_RESULT_OF_STATUS: dict[str, ResultType] = {
    "passed": "SUCCESS",
    "failed": "FAILURE",
    "inconclusive": "ERROR",
    "not_run": "ERROR",  # silence would leave an earlier run's pass on show
}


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
                        **described(gate.findings),
                    }
                    yield (
                        "static_gates" if gate.gate == "static" else gate.gate,
                        CheckResult(
                            millis(run.started_at), result_type, run.run_id, details, run.link
                        ),
                    )


def label_results(subject: str, entries: Iterable[Entry], now: datetime) -> list[CheckResult]:
    """One for each change of standing, each later than the one before."""
    results: list[CheckResult] = []
    last = None
    for time, state in _moments(subject, entries, now):
        current = standing(state, time)
        # Before its first verdict a model has no label to lose, and nothing to be red for.
        has_begun = last or state.last_finished or state.hold
        if has_begun and (current, state.deciding) != last:
            at = max(millis(time), results[-1].millis + 1 if results else 0)
            results.append(_label_result(at, state, current))
            last = (current, state.deciding)
    return results


def _moments(
    subject: str, entries: Iterable[Entry], now: datetime
) -> Iterator[tuple[datetime, ModelState]]:
    """The state at every event and at every expiry."""
    state = ModelState(subject=subject)
    expiry = None
    for entry in entries:
        if expiry and expiry <= entry.at:
            yield expiry, state
        state = advance(state, entry)
        yield entry.at, state
        expiry = standing(state, entry.at).expires_at
    if expiry and expiry <= now:
        yield expiry, state


def _label_result(at: int, state: ModelState, current: Standing) -> CheckResult:
    inconclusive = current.code == "inconclusive"
    run = state.last_finished if inconclusive else state.deciding
    head = state.unparsed or state.tenure
    details = {
        "status": current.code,
        "reason": current.reason,
        "commit": run.commit if run else head.commit if head else None,
        "expires_at": current.expires_at.isoformat() if current.expires_at else None,
    }
    return CheckResult(
        at,
        "SUCCESS" if current.certified else "ERROR" if inconclusive else "FAILURE",
        run.run_id if run else f"{current.code}-{at}",
        details,
        run.link if run else None,
    )
