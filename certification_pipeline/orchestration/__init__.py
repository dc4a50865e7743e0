"""Certification as Dagster assets, checks, sensors and jobs. Nothing else imports Dagster."""

from certification_pipeline.orchestration.definitions import build_definitions

__all__ = ["build_definitions"]
