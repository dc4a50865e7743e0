"""The sandbox on BigQuery: one capped script for each model, run by an identity that only reads."""

from certification_pipeline.warehouses.bigquery.profile import Profile
from certification_pipeline.warehouses.bigquery.warehouse import BigQuery

__all__ = ["BigQuery", "Profile"]
