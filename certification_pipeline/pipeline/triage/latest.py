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
    with Ledger.of(settings, create=False) as ledger:
        return _case_of(model, TriageSteps(settings, ledger))


def guarded(settings: Settings, model: str, answer: Path | None) -> tuple[Case, Triage | None]:
    """With another agent's answer, or else a rule's, whose patch has been verified."""
    with Ledger.of(settings, create=False) as ledger:
        steps = TriageSteps(settings, ledger)
        case = _case_of(model, steps)
        proposed = answer_in(answer, case) if answer else rules.decide(case)
        return case, proposed and steps.verify(case, PendingAnswer(proposed)).triage


def _case_of(model: str, steps: TriageSteps) -> Case:
    """Without what triage has made of it."""
    failure = steps.latest_failure(known_model(steps.settings, steps.ledger, model).subject)
    return steps.gather(failure.model_copy(update={"triage": None}))[0]
