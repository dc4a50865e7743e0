"""The form of an answer, whoever gives it."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from certification_pipeline.reasons import Category
from certification_pipeline.report.triage import Confidence, Source
from certification_pipeline.words import shortened

MAX_SUMMARY = 400
MAX_EXCERPT = 1000

# Structured output does not hold the case of an enum's values.
_AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_Text = Annotated[str, Field(min_length=1)]


class Excerpt(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: Annotated[Source, _AnyCase]
    ref: str
    excerpt: str = Field(max_length=MAX_EXCERPT)


class Answer(BaseModel):
    """Exactly one of `proposed_patch` and `escalate_to` is null."""

    model_config = ConfigDict(extra="forbid")

    category: Annotated[Category, _AnyCase]
    summary: _Text = Field(max_length=MAX_SUMMARY)
    evidence: list[Excerpt] = Field(min_length=1)
    confidence: Annotated[Confidence, _AnyCase]
    proposed_patch: _Text | None
    escalate_to: _Text | None

    @model_validator(mode="after")
    def _patches_or_escalates(self) -> Self:
        if bool(self.proposed_patch) == bool(self.escalate_to):
            raise ValueError("exactly one of `proposed_patch` and `escalate_to` must be set")
        return self


class InvalidAnswer(Exception):
    """Why, as the end of a sentence."""


def validated(answer: Any) -> Answer:
    try:
        return Answer.model_validate(answer)
    except ValidationError as error:  # its own message repeats the answer, which may be long
        first = error.errors()[0]
        where = shortened(".".join(map(str, first["loc"])), 100) or "the answer"
        raise InvalidAnswer(f"{where}: {first['msg'].removeprefix('Value error, ')}") from error
