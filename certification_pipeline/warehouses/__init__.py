"""The warehouses that a sandbox can run on. Each imports its client only when it is opened."""

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Warehouse


def open_warehouse(target: Target, policy: SandboxPolicy) -> Warehouse:
    """Connects to nothing yet."""
    if target.type == "duckdb":
        from certification_pipeline.warehouses.duckdb import DuckDB

        return DuckDB(target, policy)
    if target.type == "bigquery":
        from certification_pipeline.warehouses.bigquery import BigQuery

        return BigQuery(target, policy)
    raise Inconclusive(
        Reason.UNSUPPORTED_WAREHOUSE,
        f"The target `{target.name}` is of type `{target.type}`, and the sandbox runs only on"
        " BigQuery and DuckDB. `certify check` needs no warehouse.",
    )
