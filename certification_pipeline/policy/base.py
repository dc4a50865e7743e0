from datetime import date
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from certification_pipeline import globs
from certification_pipeline.errors import InputError
from certification_pipeline.policy import spelling

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _glob(text: str) -> str:
    try:
        globs.matches("", text)
    except InputError as error:
        raise ValueError(str(error)) from None
    return text


Glob = Annotated[Text, AfterValidator(_glob)]


class Section(BaseModel):
    """Part of the policy. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_type_it(cls, typed: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[info.field_name or ""].annotation
        if get_origin(kind) is Literal:
            return spelling.word(typed)
        is_no_number = isinstance(typed, str | date) and not str(typed).strip().isdigit()
        return (
            spelling.day(typed)
            if kind is date or (date in get_args(kind) and is_no_number)
            else typed
        )

    def overridden_by(self, other: Self) -> Self:
        """With the keys that were written in the other."""
        return self.model_copy(update={key: getattr(other, key) for key in other.model_fields_set})


def _level(typed: Any) -> Any:
    return "off" if typed is False else spelling.word(typed)  # YAML reads a bare `off` as false


Level = Annotated[Literal["error", "warning", "off"], BeforeValidator(_level)]
