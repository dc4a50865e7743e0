from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Part of a report. Unknown keys are ignored, so that a later release's ledger still opens."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)
