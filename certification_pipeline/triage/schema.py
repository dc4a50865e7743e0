"""The form of an answer, whoever gives it."""

from typing import Any, get_args

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from certification_pipeline.report.triage import CATEGORIES, Confidence, Source

MAX_SUMMARY = 400
MAX_EXCERPT = 1000


def _record(**properties: Any) -> dict[str, Any]:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _one_of(values: tuple[str, ...]) -> dict[str, Any]:
    return {"type": "string", "enum": list(values)}


_TEXT_OR_NULL = {"anyOf": [{"type": "string", "minLength": 1}, {"type": "null"}]}

FIELDS = _record(
    category=_one_of(CATEGORIES),
    summary={"type": "string", "minLength": 1, "maxLength": MAX_SUMMARY},
    evidence={
        "type": "array",
        "minItems": 1,
        "items": _record(
            source=_one_of(get_args(Source)),
            ref={"type": "string"},
            excerpt={"type": "string", "maxLength": MAX_EXCERPT},
        ),
    },
    confidence=_one_of(get_args(Confidence)),
    proposed_patch=_TEXT_OR_NULL,
    escalate_to=_TEXT_OR_NULL,
)
_EITHER = ("proposed_patch", "escalate_to")
ANSWER = FIELDS | {"oneOf": [{"properties": {name: {"type": "string"}}} for name in _EITHER]}


class InvalidAnswer(Exception):
    pass


def validate(answer: Any) -> None:
    if error := best_match(Draft202012Validator(FIELDS).iter_errors(answer)):
        where = error.json_path.removeprefix("$").lstrip(".") or "the answer"
        # The error's own message would repeat the answer, which may be long.
        raise InvalidAnswer(f"{where} breaks the schema's `{error.validator}`")
    if not Draft202012Validator(ANSWER).is_valid(answer):
        raise InvalidAnswer("exactly one of `proposed_patch` and `escalate_to` must be set")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
