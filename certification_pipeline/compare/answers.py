from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Answer, Answers, Probe


def answer_to(probe: Probe, answers: Answers) -> Answer:
    """Raises the probe's trouble, if it had any."""
    answer = answers.get(probe)
    if answer is None:
        raise Inconclusive(Reason.MISSING_RESULT, "The warehouse did not answer the comparison.")
    if not isinstance(answer, Answer):
        raise answer
    return answer
