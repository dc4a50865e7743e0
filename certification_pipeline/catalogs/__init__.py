"""Catalogs, read only: a DataHub server, a DataHub metadata file, or dbt's `catalog.json`."""

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.catalogs.opening import is_server, open_catalog

__all__ = ["Catalog", "is_server", "open_catalog"]
