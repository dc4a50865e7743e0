"""CREATE, ALTER, DROP and TRUNCATE."""

from dataclasses import replace

from sqlglot import exp

from certification_pipeline.sql.names.expressions import evaluate
from certification_pipeline.sql.names.resolution import Place, Table, Write
from certification_pipeline.sql.names.scope import Scope, Source
from certification_pipeline.sql.names.session import Session, folded
from certification_pipeline.sql.names.shapes import cast, shape_of
from certification_pipeline.sql.names.sources import table_source
from certification_pipeline.sql.names.values import (
    UNNAMED,
    Column,
    Gap,
    Row,
    TableName,
    Value,
    renamed,
    stacked_by_name,
    stored,
)

_RELATIONS = ("TABLE", "VIEW")
_LAYOUT = (exp.PartitionedByProperty, exp.ClusterProperty, exp.Cluster)


def create(node: exp.Create, scope: Scope) -> None:
    if node.kind in _RELATIONS:
        _create_table(node, scope)
    elif isinstance(index := node.this, exp.Index) and (table := index.args.get("table")):
        source = table_source(table, scope.session.use(table, is_read=False), scope)
        for column in index.find_all(exp.Column):
            evaluate(column, scope.inner(source))
    elif node.kind == "MODEL" and isinstance(node.expression, exp.Query):
        scope.session.query(node.expression, scope)
    elif node.kind == "FUNCTION" and node.expression:
        parameters = [_defined(p, scope) for p in node.this.expressions]
        evaluate(node.expression, scope.inner(Source(UNNAMED, Row(parameters), "The function")))


def _create_table(node: exp.Create, scope: Scope) -> None:
    session = scope.session
    table = node.this.this if isinstance(node.this, exp.Schema) else node.this
    properties = clause.expressions if (clause := node.args.get("properties")) else []
    members = node.this.expressions if isinstance(node.this, exp.Schema) else []
    declared = [
        _defined(m, scope) for m in members if isinstance(m, exp.ColumnDef | exp.Identifier)
    ]
    if node.expression:
        row = renamed(session.query(node.expression, scope), [column.name for column in declared])
    else:
        copied = [p.this for p in (*properties, *members) if isinstance(p, exp.LikeProperty)]
        copied += [clone.this] if (clone := node.args.get("clone")) else []
        copied += [
            t for p in properties if isinstance(p, exp.InheritsProperty) for t in p.expressions
        ]
        rows = [session.use(other).row for other in copied]
        if not node.args.get("clone"):  # these copy the columns and none of their values
            rows = [_emptied(row) for row in rows]
        row = stacked_by_name([*rows, Row(declared)])
        if not (rows or declared) or any(isinstance(p, exp.ExternalProperty) for p in properties):
            row.gap = Gap(f"{table.name} takes its columns from its files")
    source = Source(UNNAMED, row, table.name, pseudo_columns=session.dialect.pseudo_columns)
    for layout in (p for p in properties if isinstance(p, _LAYOUT)):
        evaluate(layout, scope.inner(source))
    is_temporary = any(isinstance(p, exp.TemporaryProperty) for p in properties)
    define(table, row, session, is_temporary, bool(node.args.get("exists")))


def _emptied(row: Row) -> Row:
    columns = [Column(c.name, cast(Value(), c.value)) for c in row.columns]
    return Row(columns, row.gap and replace(row.gap, value=Value()))


def _defined(node: exp.Expr, scope: Scope) -> Column:
    identifier = node.this if isinstance(node, exp.ColumnDef) else node
    return Column(scope.session.dialect.name(identifier), shape_of(node.args.get("kind")))


def define(
    node: exp.Table, row: Row, session: Session, is_temporary: bool, may_exist: bool = False
) -> None:
    if is_temporary and len(node.parts) == 1:
        session.temporary.add((node.name.lower(),))
    name = session.name_of(node)
    if is_temporary:
        session.temporary.add(folded(name))
    else:
        session.found.writes.append(Write(name, session.line(node), row))
    row = stored(row, name)
    if may_exist or session.may_be_skipped:
        earlier = session.made.get(folded(name)) or session.tables.table(name)
        row = stacked_by_name([Row(earlier.row.columns), row])
    _keep(name, row, session)


def _keep(name: TableName, row: Row, session: Session) -> None:
    session.made[folded(name)] = Table(name, row)
    session.unsure.discard(name[-1].lower())


def alter(node: exp.Alter, scope: Scope) -> None:
    if node.kind not in _RELATIONS:
        return
    session = scope.session
    name = session.name_of(node.this)
    if node.args.get("exists") and folded(name) not in session.made:
        table = session.tables.table(name)
    else:
        table = session.use(node.this, is_read=False)
    if folded(name) not in session.temporary:
        session.found.writes.append(Write(name, session.line(node.this)))
    row = table.row
    for action in node.args.get("actions") or ():
        if isinstance(action, exp.AlterRename):
            _keep((*name[:-1], action.this.name), row, session)
            _keep(session.name_of(action.this), row, session)
        elif isinstance(action, exp.Query):
            row = stored(session.query(action, scope), name)
        elif isinstance(action, exp.SwapTable):
            session.unsure |= {name[-1].lower(), action.this.name.lower()}
            return
        else:
            columns = _altered(action, Place(node.this.name, row, table.name), scope)
            row = Row(columns, row.gap)
    session.made[folded(name)] = Table(table.name, row)


def _altered(action: exp.Expr, place: Place, scope: Scope) -> list[Column]:
    columns, name_of = list(place.row.columns), scope.session.dialect.name
    checking = scope.lenient() if action.args.get("exists") else scope
    if isinstance(action, exp.ColumnDef | exp.Schema):
        added = list(action.find_all(exp.ColumnDef))  # the fields of a struct come after these
        return columns + [_defined(each, scope) for each in added[: len(action.expressions) or 1]]
    if isinstance(action, exp.AlterColumn):
        checking.column_of(place, action.this)
        if new_type := action.args.get("dtype"):
            name, shape = name_of(action.this), shape_of(new_type)
            return [
                c._replace(value=cast(c.value, shape)) if c.name.means(name) else c for c in columns
            ]
    gone = []
    if isinstance(action, exp.RenameColumn):
        gone = [action.this.this]
        columns.append(Column(name_of(action.args["to"].this), checking.column_of(place, gone[0])))
    elif isinstance(action, exp.Drop) and action.kind == "COLUMN":
        gone = [column.this for column in action.args.get("tables") or ()]
        for part in gone:
            checking.column_of(place, part)
    if scope.session.may_be_skipped:
        return columns
    return [c for c in columns if not any(c.name.means(name_of(part)) for part in gone)]


def remove(node: exp.Drop | exp.TruncateTable, scope: Scope) -> None:
    session = scope.session
    if node.args.get("is_database") or node.args.get("kind", "TABLE") not in _RELATIONS:
        return
    for table in node.args.get("tables") or node.expressions:
        name = session.name_of(table)
        if not node.args.get("exists"):
            session.use(table, is_read=False)
        if folded(name) not in session.temporary:
            session.found.writes.append(Write(name, session.line(table)))
        elif isinstance(node, exp.Drop) and not session.may_be_skipped:
            session.temporary.discard(folded(name))
            session.made.pop(folded(name), None)
