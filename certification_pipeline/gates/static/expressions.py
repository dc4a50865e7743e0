"""Questions about small SQL expressions, which an empty DuckDB answers."""

from functools import cache
from typing import TYPE_CHECKING

from sqlglot import exp

from certification_pipeline.sql.parsing import UnparsedSql, parse_query

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SAME_EVERYWHERE = (
    *(exp.Literal, exp.Boolean, exp.Null, exp.Column, exp.Identifier, exp.Star, exp.Paren),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.NullSafeEQ, exp.NullSafeNEQ),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs),
    *(exp.Floor, exp.Ceil, exp.Round, exp.Least, exp.Greatest),
    *(exp.Case, exp.If, exp.Coalesce, exp.Cast, exp.DataType, exp.DataTypeParam),
    *(exp.Count, exp.CountIf, exp.Sum, exp.Min, exp.Max, exp.Avg),
)


def parse_expression(text: str, dialect: str) -> exp.Expr | None:
    try:
        selects = parse_query(f"select ({text}\n)", dialect).selects
    except UnparsedSql:
        return None
    return selects[0].copy() if len(selects) == 1 else None


def is_same_everywhere(expression: exp.Expr) -> bool:
    """Whether DuckDB can speak for any warehouse: it reads no table and no clock."""
    return all(isinstance(node, _SAME_EVERYWHERE) for node in expression.walk())


@cache
def has_rows(query: str) -> bool | None:
    """None where DuckDB refuses the query."""
    import duckdb

    with _empty_database().cursor() as empty:
        try:
            return bool(empty.execute(f"from ({query}) limit 1").fetchall())
        except duckdb.Error:
            return None


@cache
def _empty_database() -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(config={"threads": 1, "enable_external_access": False})
