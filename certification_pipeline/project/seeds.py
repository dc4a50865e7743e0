"""A seed's rows as a query, so that an edited seed can be tried without loading it."""

from collections.abc import Sequence
from itertools import zip_longest

from certification_pipeline.project.nodes import CompileFailure

_BIGQUERY_CHARACTERS = 900_000  # of a million for the whole script


def seed_query(
    adapter: str, columns: Sequence[tuple[str, str]], rows: Sequence[Sequence[str]]
) -> str | CompileFailure:
    """Each cell is text that is cast to its column's type, as when the file is loaded."""
    from sqlglot import exp  # slow, and reading a project needs it for nothing else

    dialect = adapter if adapter in ("bigquery", "duckdb") else "postgres"
    nulls = ("",) if dialect == "bigquery" else ("", "null", "NULL", "Null")
    names = [f"c{position}" for position in range(len(columns))]

    def literal(cell: str) -> str:
        return "cast(null as string)" if cell in nulls else exp.Literal.string(cell).sql(dialect)

    def row_sql(row: Sequence[str]) -> str:
        cells = zip_longest(row, names, fillvalue="")
        if dialect == "bigquery":
            return f"struct({', '.join(f'{literal(cell)} as {name}' for cell, name in cells)})"
        return f"({', '.join('null' if cell in nulls else literal(cell) for cell, _ in cells)})"

    values = ",\n".join(map(row_sql, rows or [()]))
    if dialect != "bigquery":
        source = f"(values\n{values}\n) as seed({', '.join(names)})"
    elif len(values) <= _BIGQUERY_CHARACTERS:
        source = f"unnest([\n{values}\n])"
    else:
        limit = f"the limit of {_BIGQUERY_CHARACTERS:,} characters"
        return CompileFailure("not_compiled", f"the seed's rows, as a query, are over {limit}")
    selected = ", ".join(
        f"cast({name} as {data_type}) as {exp.to_identifier(column, quoted=True).sql(dialect)}"
        for name, (column, data_type) in zip(names, columns, strict=True)
    )
    return f"select {selected}\nfrom {source}{'' if rows else ' limit 0'}"
