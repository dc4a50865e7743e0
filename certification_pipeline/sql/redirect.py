"""Points a statement at other tables, and changes nothing else in its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import Token

from certification_pipeline.project.nodes import Relation
from certification_pipeline.sql.parsing import UnparsedSql, parse

_DEFAULT_SCHEMA = "main"  # DuckDB's; BigQuery has none, so there a bare name is never a table


@dataclass(frozen=True, order=True)
class _Splice:
    start: int
    stop: int
    text: str


def references(query: exp.Expr, relation: Relation) -> list[exp.Table]:
    """Where the query reads the relation, however it spells the name."""
    return [table for table in query.find_all(exp.Table) if _means(table, relation)]


def cte_named(table: exp.Table) -> exp.CTE | None:
    """The CTE that a name in a FROM clause stands for, if any."""
    if table.db:
        return None
    node: exp.Expr = table
    while parent := node.parent:
        visible: Sequence[exp.CTE] = ()
        if isinstance(parent, exp.With):
            visible = parent.expressions[: None if parent.recursive else node.index]
        elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
            visible = parent.ctes
        if cte := next((c for c in visible if c.alias.lower() == table.name.lower()), None):
            return cte
        node = parent
    return None


def redirect(
    sql: str,
    dialect: str,
    replacements: Mapping[Relation, str],
    pseudocolumns: Mapping[Relation, Mapping[str, str]] | None = None,
) -> str:
    """The statement with a relation's replacement, a name or a subquery, wherever it named it.

    `pseudocolumns` gives, by lower-case name, an expression for each column that only the real
    table has.
    """
    statements = parse(sql, dialect) if replacements else ()
    read = {
        relation: tables
        for relation in replacements
        if (tables := [table for each in statements for table in references(each, relation)])
    }
    if not read:
        return sql
    names = _Names(sqlglot.tokenize(sql, dialect))
    columns = [column for each in statements for column in each.find_all(exp.Column)]
    splices: list[_Splice] = []
    for relation, tables in read.items():
        qualified = [c for c in columns if c.table.lower() == relation.identifier.lower()]
        own_name = exp.to_identifier(relation.identifier, quoted=True).sql(dialect)
        # An alias that nothing needs could hide a column of the same name, but not in PostgreSQL,
        # where a subquery must have one.
        bare = replacements[relation]
        aliased = f"{bare} AS {own_name}" if qualified or dialect == "postgres" else bare
        splices += (names.splice(t.parts, aliased if _takes_alias(t) else bare) for t in tables)
        splices += (
            names.splice(column.parts[:-1], own_name)
            for column in qualified
            if column.db and _spells([part.name for part in column.parts[:-1]], relation)
        )
        readers = {id(table.parent_select) for table in tables}
        expressions = (pseudocolumns or {}).get(relation, {})
        splices += (
            names.splice(column.parts, expressions[column.name.lower()])
            for column in columns
            if column.name.lower() in expressions and id(column.parent_select) in readers
        )
    return _spliced(sql, sorted(set(splices)))


def _takes_alias(table: exp.Table) -> bool:
    return not table.alias and not isinstance(table.parent, exp.Schema | exp.Insert)


def _means(table: exp.Table, relation: Relation) -> bool:
    return _spells([part.name for part in table.parts], relation) and not cte_named(table)


def _spells(parts: Sequence[str], relation: Relation) -> bool:
    database, schema = (relation.database or "").lower(), (relation.schema or "").lower()
    qualifiers: list[list[str]] = [[database, schema], [schema]]
    if schema == _DEFAULT_SCHEMA:
        qualifiers += [[database], []]
    spelled = [part.lower() for part in parts]
    return spelled[-1:] == [relation.identifier.lower()] and spelled[:-1] in qualifiers


class _Names:
    """Finds dotted names in the text. The parser knows only where each one ends."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        self.ending_at = {token.end: index for index, token in enumerate(tokens)}

    def splice(self, parts: Sequence[exp.Expr], text: str) -> _Splice:
        name = ".".join(part.name for part in parts)
        last = first = self.ending_at.get(parts[-1].meta.get("end", -1), 0)
        spelled = self.tokens[last].text
        while len(spelled) < len(name) and first > 0:
            first -= 1
            spelled = self.tokens[first].text + spelled
        if spelled != name:
            raise UnparsedSql(f"the name `{name}` could not be found in its text")
        return _Splice(self.tokens[first].start, self.tokens[last].end + 1, text)


def _spliced(sql: str, splices: Sequence[_Splice]) -> str:
    pieces, position = [], 0
    for splice in splices:
        before, after = sql[splice.start - 1], sql[splice.stop : splice.stop + 1]
        # Quotes may have been all that parted the name from its neighbours.
        padded = " " * before.isalnum() + splice.text + " " * after.isalnum()
        pieces += [sql[position : splice.start], padded]
        position = splice.stop
    return "".join([*pieces, sql[position:]])
