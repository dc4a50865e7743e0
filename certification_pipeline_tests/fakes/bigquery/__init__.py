"""A strict stand-in for BigQuery and Resource Manager, on loopback.

Google's own analyser judges every statement, and DuckDB then executes it.
"""

from certification_pipeline_tests.fakes.bigquery.errors import ApiError
from certification_pipeline_tests.fakes.bigquery.server import READER, FakeBigQuery

__all__ = ["READER", "ApiError", "FakeBigQuery"]
