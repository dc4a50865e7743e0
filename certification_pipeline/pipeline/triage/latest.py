"""A model's latest failure, for `certify guard` and `certify eval --add`."""

from pathlib import Path

from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.record import known_model
from certification_pipeline.pipeline.triage import PendingAnswer, TriageSteps
from certification_pipeline.report.triage import Triage
from certification_pipeline.settings import Settings
from certification_pipeline.triage import rules
from certification_pipeline.triage.case import Case
from certification_pipeline.triage.guard import answer_in


def latest_case(settings: Settings, model: str) -> Case:
    """Without what triage has made of it."""
    with Ledger.of(settings, create=False) as ledger:
        steps = TriageSteps(settings, ledger)
        failure = steps.latest_failure(known_model(settings, ledger, model).subject)
        return steps.gather(failure.model_copy(update={"triage": None}))[0]


def guarded(settings: Settings, case: Case, answer: Path | None) -> Triage | None:
    """Another agent's answer, or else a rule's, with its patch verified."""
    if not (proposed := answer_in(answer, case) if answer else rules.decide(case)):
        return None
    with Ledger.of(settings, create=False) as ledger:
        return TriageSteps(settings, ledger).verify(case, PendingAnswer(proposed)).triage
