"""The warehouses that a sandbox can run on. Each imports its client only when it is opened."""

from importlib import import_module

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Warehouse

WAREHOUSES = {"bigquery": "BigQuery", "duckdb": "DuckDB", "postgres": "PostgreSQL"}
"""By dbt's adapter type, which names a package here. The value names its class, and the product."""


def open_warehouse(target: Target, policy: SandboxPolicy) -> Warehouse:
    """Connects to nothing yet."""
    if target.type not in WAREHOUSES:
        raise Inconclusive(
            Reason.UNSUPPORTED_WAREHOUSE,
            f"The target `{target.name}` is of type `{target.type}`, and the sandbox runs only on"
            f" {', '.join(WAREHOUSES.values())}. `certify check` needs no warehouse.",
        )
    try:
        package = import_module(f"{__name__}.{target.type}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"The sandbox on {WAREHOUSES[target.type]} needs `{error.name}`:"
            f" pip install 'certification-pipeline[{target.type}]'."
        ) from error
    warehouse: Warehouse = getattr(package, WAREHOUSES[target.type])(target, policy)
    return warehouse
