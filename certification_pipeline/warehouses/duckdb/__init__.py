"""The sandbox on DuckDB: read-only, reaching no file, and under time and memory limits."""

from certification_pipeline.warehouses.duckdb.session import DuckDBSession
from certification_pipeline.warehouses.duckdb.warehouse import DuckDB

__all__ = ["DuckDB", "DuckDBSession"]
