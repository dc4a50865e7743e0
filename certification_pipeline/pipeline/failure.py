"""Moved."""

from certification_pipeline.pipeline.triage.failure import standards

__all__ = ["standards"]
