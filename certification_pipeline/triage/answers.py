"""What code enforces on an answer, apart from its patch."""

from collections.abc import Sequence
from typing import Any

from certification_pipeline.redaction import MASK
from certification_pipeline.report.triage import Evidence, Triage
from certification_pipeline.triage.case import Case
from certification_pipeline.triage.schema import MAX_SUMMARY, Excerpt, InvalidAnswer, validated
from certification_pipeline.words import shortened


def admit(given_answer: Any, case: Case, also_seen: Sequence[Evidence] = ()) -> Triage:
    """An agent's answer, less what it has no right to. Raises `InvalidAnswer`."""
    answer = validated(given_answer)
    given = [*case.documents(), *also_seen]
    evidence = tuple(filter(None, (_found(item, given) for item in answer.evidence)))
    if not evidence:
        raise InvalidAnswer("none of its excerpts occurs in what the agent was given")
    confidence = answer.confidence
    if confidence == "high" and not any(_is_strong(item, given) for item in evidence):
        confidence = "medium"
    patch = None if confidence == "low" else answer.proposed_patch
    owners = {case.owner, *(each.owner for each in case.upstream if each.owner)}
    named = answer.escalate_to if answer.escalate_to in owners else case.owner
    return Triage(
        decided_by="agent",
        category=answer.category,
        summary=shortened(case.without_row_values(answer.summary), MAX_SUMMARY),
        evidence=evidence,
        confidence=confidence,
        proposed_patch=patch,
        escalate_to=None if patch else named,
    )


def _is_strong(item: Evidence, given: Sequence[Evidence]) -> bool:
    """Whether it shows what the data did. Rows that are wholly masked show nothing."""
    if item.source != "query_rows":
        return item.source == "test_result"
    document = next(d for d in given if (d.source, d.ref) == (item.source, item.ref))
    values = {cell for row in document.excerpt.splitlines()[1:] for cell in row.split(" | ")}
    return any(value in item.excerpt for value in values - {MASK, ""})


def _found(item: Excerpt, given: Sequence[Evidence]) -> Evidence | None:
    """Under its true source, since that is what confidence rests on."""
    excerpt = _spaced(item.excerpt)
    holders = [document for document in given if excerpt and excerpt in _spaced(document.excerpt)]
    holder = max(holders, key=lambda d: (d.source == item.source, d.ref == item.ref), default=None)
    return holder and Evidence(source=holder.source, ref=holder.ref, excerpt=item.excerpt)


def _spaced(text: str) -> str:
    return " ".join(text.split())
