"""The sandbox on PostgreSQL: one snapshot, read-only, in a transaction that is never committed."""

from certification_pipeline.warehouses.postgres.warehouse import PostgreSQL

__all__ = ["PostgreSQL"]
