from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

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
