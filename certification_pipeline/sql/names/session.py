"""What a script's statements leave for the later ones: tables, variables and defaults."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlglot import exp

from certification_pipeline.sql.names.dialects import Dialect
from certification_pipeline.sql.names.resolution import Resolution, Table, Tables, Use, line_in
from certification_pipeline.sql.names.values import Gap, Row, TableName, Value
from certification_pipeline.sql.parsing import UnparsedSql

if TYPE_CHECKING:
    from certification_pipeline.sql.names.scope import Scope

_SYSTEM = re.compile(
    r"(^|\.)(information_schema|pg_catalog|account_usage)\.|(^|\.)(__\w+__|dual)$"
    r"|^(pg|duckdb|sqlite)_\w+$"
)
_FILE = re.compile(r"/|\.(csv|tsv|parquet|json|jsonl|ndjson|xlsx|gz)$")


@dataclass
class Session:
    dialect: Dialect
    tables: Tables
    query: Callable[[exp.Expr, "Scope"], Row]
    """Resolves a query. Expressions and FROM items hold queries, as queries hold them."""
    change: Callable[[exp.Expr, "Scope"], Row]
    """Resolves DML, which a CTE may hold."""
    database: str | None = None
    schema: str | None = None
    found: Resolution = field(default_factory=Resolution)
    variables: dict[str, Value] = field(default_factory=dict)
    made: dict[TableName, Table] = field(default_factory=dict)
    """The tables that the script created or altered, by folded name."""
    temporary: set[TableName] = field(default_factory=set)
    unsure: set[str] = field(default_factory=set)
    """The last parts of the table names in DDL that could not be read."""
    lines_before: int = 0
    may_be_skipped: bool = False
    """Whether the statement may be in a branch that is not taken."""

    def line(self, node: exp.Expr) -> int:
        return self.lines_before + (line_in(node) or 1)

    def name_of(self, node: exp.Expr) -> TableName:
        """With the defaults in the place of the parts that are left out."""
        if not isinstance(node, exp.Table) or not node.parts:
            raise UnparsedSql("a table's name is missing")
        parts = tuple(self.dialect.name(part).text for part in node.parts)
        if len(parts) == 1 and folded(parts) in self.temporary:
            return parts
        if len(parts) == 2 and node.catalog:  # Snowflake's db..table
            return (parts[0], "PUBLIC", parts[1])
        if len(parts) == 1 and self.schema:
            parts = (self.schema, *parts)
        return (self.database, *parts) if len(parts) == 2 and self.database else parts

    def use(self, node: exp.Table, is_read: bool = True) -> Table:
        name = self.name_of(node)
        written = ".".join(part.name for part in node.parts).lower()
        if not all(isinstance(part, exp.Identifier) for part in node.parts):
            return Table(name, Row(gap=Gap("the table is a stage, or is named at run time")))
        if name[-1].lower() in self.unsure:
            reason = f"a statement that could not be read may have changed {name[-1]}"
            return Table(name, Row(gap=Gap(reason, is_told=True)))
        if made := self.made.get(folded(name)):
            return made
        if _SYSTEM.search(written) or _FILE.search(name[-1].lower()):
            return Table(name, Row(gap=Gap(f"no catalog lists {written}", is_told=True)))
        self.found.uses.append(Use(name, self.line(node), is_read))
        return self.tables.table(name)


def folded(name: TableName) -> TableName:
    return tuple(part.lower() for part in name)
