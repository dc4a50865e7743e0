"""Turns dbt nodes into temp tables, parents first. What is not overlaid is read from production."""

from certification_pipeline.overlay.nodes import can_build, reached_by, relations_read
from certification_pipeline.overlay.tables import DoesNotBuild, Overlay, error_text

__all__ = ["DoesNotBuild", "Overlay", "can_build", "error_text", "reached_by", "relations_read"]
