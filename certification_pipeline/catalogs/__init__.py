"""Catalogs, read only: a DataHub server, a DataHub metadata file, or dbt's `catalog.json`."""
