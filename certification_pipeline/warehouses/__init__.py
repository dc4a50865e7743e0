"""The warehouses that a sandbox can run on. Each imports its client only when it is opened."""

from importlib import import_module

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Warehouse

WAREHOUSES = {"bigquery": "BigQuery", "duckdb": "DuckDB"}
"""By dbt's adapter type, which names a package here. The value names its class, and the product."""


def open_warehouse(target: Target, policy: SandboxPolicy) -> Warehouse:
    """Connects to nothing yet."""
    if target.type not in WAREHOUSES:
        raise Inconclusive(
            Reason.UNSUPPORTED_WAREHOUSE,
            f"The target `{target.name}` is of type `{target.type}`, and the sandbox runs only on"
            f" {' and '.join(WAREHOUSES.values())}. `certify check` needs no warehouse.",
        )
    package = import_module(f"{__name__}.{target.type}")
    warehouse: Warehouse = getattr(package, WAREHOUSES[target.type])(target, policy)
    return warehouse
