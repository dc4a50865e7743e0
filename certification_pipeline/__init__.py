"""Certify dbt models by a logged process. Only `build_definitions` is public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certification_pipeline.orchestration import build_definitions

__all__ = ["build_definitions"]


def __getattr__(name: str) -> Any:
    # Importing Dagster takes seconds, which the command line must not pay.
    if name == "build_definitions":
        from certification_pipeline.orchestration import build_definitions

        return build_definitions
    raise AttributeError(name)
