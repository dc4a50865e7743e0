"""Resolves a script, a statement at a time."""

import re
from collections.abc import Iterable

from sqlglot import exp

from certification_pipeline.sql.names import definitions
from certification_pipeline.sql.names.changes import resolve_change, resolve_inserts
from certification_pipeline.sql.names.dialects import dialect_named
from certification_pipeline.sql.names.expressions import evaluate
from certification_pipeline.sql.names.queries import resolve_query, with_ctes
from certification_pipeline.sql.names.resolution import Resolution, Tables, Unread
from certification_pipeline.sql.names.scope import Scope
from certification_pipeline.sql.names.session import Session
from certification_pipeline.sql.names.values import Value
from certification_pipeline.sql.parsing import UnparsedSql, parse
from certification_pipeline.sql.scripts import Statement

_NAMES_NOTHING = (
    *(exp.Transaction, exp.Commit, exp.Rollback, exp.Grant, exp.Revoke, exp.Comment, exp.Pragma),
    *(exp.Analyze, exp.Show, exp.Describe, exp.Attach, exp.Detach, exp.Install, exp.Copy),
)
_DEFINED = re.compile(r"""\b(?:table|view|into|to)\s+(?:if\s+(?:not\s+)?exists\s+)?([\w`".-]+)""")
_SCHEMA_SETTINGS = ("search_path", "schema", "dataset_id")


def resolve(
    statements: Iterable[Statement],
    dialect: str,
    tables: Tables,
    database: str | None = None,
    schema: str | None = None,
) -> Resolution:
    """`database` and `schema` complete the table names that leave them out."""
    session = Session(dialect_named(dialect), tables, resolve_query, resolve_change)
    session.database, session.schema = database, schema
    for statement in statements:
        session.lines_before, session.may_be_skipped = statement.line - 1, statement.may_be_skipped
        session.variables |= {name.lower(): Value() for name in statement.declares}
        try:
            for tree in parse(statement.sql, dialect):
                _statement(tree, Scope(session))
        except UnparsedSql as error:
            _note_unread(statement, str(error), error.line, session)
        except RecursionError:
            _note_unread(statement, "it is nested too deeply", None, session)
        except Exception as error:  # the other statements, files and models still get a verdict
            _note_unread(statement, f"name resolution crashed on it: {error!r}", None, session)
    return session.found


def _note_unread(statement: Statement, why: str, line: int | None, session: Session) -> None:
    session.found.unread.append(Unread(why, session.lines_before + (line or 1)))
    sql = statement.sql.lower()
    if not sql.startswith(("insert", "merge")):
        session.unsure |= {name.rpartition(".")[2].strip('`"') for name in _DEFINED.findall(sql)}
    if sql.startswith("declare"):
        session.variables |= dict.fromkeys(re.findall(r"\w+", sql), Value())


def _statement(node: exp.Expr, scope: Scope) -> None:
    session = scope.session
    match node:
        case exp.Query() | exp.Values() | exp.Pivot():
            session.found.output = row = resolve_query(node, scope)
            if (into := node.args.get("into")) and isinstance(into.this, exp.Table):
                definitions.define(into.this, row, session, bool(into.args.get("temporary")))
        case exp.Insert() | exp.Update() | exp.Delete() | exp.Merge():
            resolve_query(node, scope)
        case exp.MultitableInserts():
            resolve_inserts(node, scope)
        case exp.Create():
            definitions.create(node, with_ctes(node, scope))
        case exp.Alter():
            definitions.alter(node, scope)
        case exp.Drop() | exp.TruncateTable():
            definitions.remove(node, scope)
        case exp.Export() | exp.Copy() | exp.Describe() if isinstance(node.this, exp.Query):
            resolve_query(node.this, scope)
        case exp.Declare():
            for item in node.expressions:
                value = evaluate(d, scope) if (d := item.args.get("default")) else Value()
                session.variables |= {name.name.lower(): Value((value,)) for name in item.this}
        case exp.Set():
            for item in node.expressions:
                if isinstance(item.this, exp.EQ):
                    _set(item.this.this, item.this.expression, scope)
        case exp.Use():
            _use(node, session)
        case _ if not isinstance(node, _NAMES_NOTHING):
            kind = f"this form of {node.name.upper()}" if isinstance(node, exp.Command) else "it"
            raise UnparsedSql(f"{kind} is no statement that the parser knows")


def _set(holder: exp.Expr, given: exp.Expr, scope: Scope) -> None:
    session = scope.session
    setting = (holder.find(exp.Var) or holder).name.lower()
    if setting in _SCHEMA_SETTINGS and setting not in session.variables:
        session.schema = given.name if re.fullmatch(r"\w+", given.name) else None
    elif setting == "dataset_project_id":
        session.database = given.name or None
    # A setting's value may be a bare word.
    value = evaluate(given, scope if given.find(exp.Select) else scope.lenient())
    for name in (column.name.lower() for column in holder.find_all(exp.Column)):
        if name in session.variables:
            session.variables[name] = Value((session.variables[name], value))


def _use(node: exp.Use, session: Session) -> None:
    kind = node.text("kind").upper()
    if kind not in ("", "DATABASE", "SCHEMA") or not isinstance(node.this, exp.Table):
        return
    parts = [session.dialect.name(part).text for part in node.this.parts]
    if len(parts) == 2:
        session.database, session.schema = parts
    elif kind == "SCHEMA":
        session.schema = parts[0]
    else:
        session.database, session.schema = parts[0], None
