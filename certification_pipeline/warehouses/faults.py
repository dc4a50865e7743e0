"""What dbt refuses in a contract or a config, on every adapter."""

from collections.abc import Iterator, Sequence

from certification_pipeline.warehouses.base import Fault, Field, Table


def untyped_columns(table: Table) -> list[Fault]:
    parents = {column.name.rpartition(".")[0] for column in table.contract}
    return [
        _mismatch(column.name, "has no type in the contract.")
        for column in table.contract
        if not column.data_type and column.name not in parents
    ]


def mismatches(promised: Sequence[Field], returned: Sequence[Field]) -> Iterator[Fault]:
    """dbt compares names by their exact case, and types by the warehouse's own text for them."""
    contract = {field.name: field.type for field in promised}
    real = {field.name: field.type for field in returned}
    for name in contract | real:
        if name not in real:
            yield _mismatch(name, "is in the contract, and the SQL does not return it.")
        elif name not in contract:
            yield _mismatch(name, "is returned by the SQL, and is not in the contract.")
        elif real[name] != contract[name]:
            yield _mismatch(name, f"is {real[name]}. The contract says {contract[name]}.")


def _mismatch(column: str, problem: str) -> Fault:
    return Fault(f"`{column}` {problem}", "contract", column)
