from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints

from certification_pipeline import globs
from certification_pipeline.errors import InputError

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
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def overridden_by(self, other: Self) -> Self:
        """With the keys that were written in the other."""
        return self.model_copy(update={key: getattr(other, key) for key in other.model_fields_set})


def _off_if_false(level: Any) -> Any:
    return "off" if level is False else level  # YAML reads a bare `off` as false


Level = Annotated[Literal["error", "warning", "off"], BeforeValidator(_off_if_false)]
