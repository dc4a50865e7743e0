from typing import Any

from pydantic import BaseModel, ConfigDict, Field

ABSENT: Any = Field(default=None, exclude_if=lambda value: value is None)
"""The default of a key that the JSON leaves out until it has a value."""


class Record(BaseModel):
    """Part of a report. Unknown keys are ignored, so that a later release's ledger still opens."""

    model_config = ConfigDict(frozen=True, defer_build=True)
