"""A strict DataHub on loopback, for the real SDK and the real MCP server to talk to."""

from certification_pipeline_tests.fakes.datahub.records import (
    dashboard,
    dataset_urn,
    query,
    record,
    table,
    tags,
)
from certification_pipeline_tests.fakes.datahub.server import OUTAGES, DataHub

__all__ = ["OUTAGES", "DataHub", "dashboard", "dataset_urn", "query", "record", "table", "tags"]
