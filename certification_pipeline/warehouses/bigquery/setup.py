"""What a `sql_header` may declare: temp functions, and variables whose values read no table."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Table
from certification_pipeline.warehouses.bigquery.spelling import DIALECT
from certification_pipeline.warehouses.guards import bare_statement

_FLAGS = re.IGNORECASE | re.DOTALL
_FUNCTION = re.compile(
    r"create\s+(?:or\s+replace\s+)?temp(?:orary)?\s+((?:aggregate\s+)?function)\s+"
    r"(?:if\s+not\s+exists\s+)?(`?(\w+).*)",
    _FLAGS,
)
_DECLARE = re.compile(r"declare\s+(\w+(?:\s*,\s*\w+)*)\s+(.*?)(?:\bdefault\b(.+))?", _FLAGS)
_SET = re.compile(r"set\s+(\w+)\s*=(.+)", _FLAGS)


def can_set_up(statement: str) -> bool:
    sql = bare_statement(statement, DIALECT)
    is_variable = _DECLARE.fullmatch(sql) or _SET.fullmatch(sql)
    # A value that reads a table would be billed outside any share of the cap.
    reads = re.search(r"(?is)\bselect\b.*\bfrom\b|\bcertify__", sql)
    return bool(_FUNCTION.match(sql) or (is_variable and not reads))


def with_max_partition(table: Table) -> tuple[str, ...]:
    """Its setup, and the variable that dbt declares for an incremental run, with no value."""
    by = table.config.get("partition_by")
    if "_dbt_max_partition" not in table.sql or not isinstance(by, Mapping):
        return table.setup
    kind = str(by.get("data_type", "date")).lower()
    kind = "timestamp" if by.get("time_ingestion_partitioning") and kind != "date" else kind
    return (f"DECLARE _dbt_max_partition {kind}", *table.setup)


@dataclass
class Setup:
    statements: list[str] = field(default_factory=list)
    """For the script."""
    functions: dict[str, str] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    """Of the variables, by lower-case name."""

    @classmethod
    def of(cls, statements: Iterable[str]) -> Self:
        setup, types = cls(), {}
        for statement in statements:
            sql = bare_statement(statement, DIALECT)
            if found := _FUNCTION.match(sql):  # another table's setup may have used the name
                sql = setup.functions[found[3]] = f"CREATE OR REPLACE TEMP {found[1]} {found[2]}"
            elif found := _DECLARE.fullmatch(sql):
                for name in re.findall(r"\w+", found[1].lower()):
                    types[name] = found[2].strip()
                    setup._assign(name, found[3] or "NULL", types[name])
            elif (found := _SET.fullmatch(sql)) and found[1].lower() in types:
                setup._assign(found[1].lower(), found[2], types[found[1].lower()])
            setup.statements.append(sql)
        return setup

    @property
    def header(self) -> str:
        """What goes before a query in a dry run."""
        return "".join(f"{function}\n;\n" for function in self.functions.values())

    def with_values(self, sql: str) -> str:
        """A dry run analyses nothing after a DECLARE, so it gets values in place of variables."""
        if not any(name in sql.lower() for name in self.values):
            return sql
        try:
            columns = sqlglot.parse_one(sql, read=DIALECT).find_all(exp.Column)
        except SqlglotError as error:
            reason = "Its SQL reads a variable, and could not be parsed to give it the value."
            raise Inconclusive(Reason.UNPARSED_SQL, reason) from error
        names = [(c.parts[0], c) for c in columns if c.parts[0].name.lower() in self.values]
        for name, column in sorted(names, key=lambda pair: -pair[0].meta["start"]):
            is_output = isinstance(column.parent, exp.Select) and not column.table
            value = self.values[name.name.lower()] + (f" AS `{name.name}`" if is_output else "")
            sql = sql[: name.meta["start"]] + value + sql[name.meta["end"] + 1 :]
        return sql

    def _assign(self, name: str, expression: str, data_type: str) -> None:
        value = self.with_values(f"({bare_statement(expression, DIALECT)})")
        base_type = re.sub(r"\([\d\s,]+\)", "", data_type)  # a cast takes no precision
        self.values[name] = f"CAST({value} AS {base_type})" if data_type else value
