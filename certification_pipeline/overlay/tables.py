"""The temp tables that stand in for some nodes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.overlay.hooks import Effect, Statement, statements_of
from certification_pipeline.overlay.nodes import parents_first
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Constraint, Hooks, Model, Node, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import MAX_ERROR_CHARACTERS, mask_error
from certification_pipeline.sql import queries
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.sql.queries import Query, ends_in_semicolon
from certification_pipeline.sql.redirect import redirect
from certification_pipeline.sql.source_lines import source_line
from certification_pipeline.warehouses.base import PREFIX, QueryError, Session, Table, Warehouse
from certification_pipeline.warehouses.spelling import spelling_of


class DoesNotBuild(Exception):
    """dbt could not build this node either."""

    def __init__(self, node: Node, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.node = node
        self.line = line
        """In the node's own file."""


@dataclass(frozen=True)
class Overlay:
    project: Project
    warehouse: Warehouse
    tables: Mapping[str, Table] = field(default_factory=dict)
    """By unique id, parents first."""

    def plus(self, keys: Collection[str], prefix: str = "") -> Self:
        """With these compiled nodes too. `prefix` tells two overlays of one plan apart."""
        overlay = self
        for node in parents_first(self.project, keys):
            if node.unique_id in keys:
                table = overlay._table(node, overlay._free_name(node, prefix))
                overlay = replace(overlay, tables={**overlay.tables, node.unique_id: table})
        return overlay

    @property
    def names(self) -> dict[Relation, str]:
        """The temp table that stands in for each relation."""
        return {self.project.nodes[key].relation: table.name for key, table in self.tables.items()}

    def before(self, key: str) -> list[Table]:
        """The tables that are built before this node's."""
        return list(self.tables.values())[: list(self.tables).index(key)]

    def hooks(self, node: Node) -> list[Statement]:
        hooks = self.project.hooks.get(node.unique_id, Hooks())
        return list(statements_of(hooks, node.relation, self.warehouse))

    def query(self, node: Node, sql: str) -> Query:
        """The node's SQL as one query that reads the overlay, and its own table in production."""
        dialect = self.warehouse.dialect
        try:
            query = Query.of(sql, dialect)
        except UnparsedSql as error:
            raise DoesNotBuild(node, f"Its SQL does not build: {error}.") from error
        is_view = isinstance(node, Model) and node.materialized == "view"
        last_line = len(node.raw_sql.splitlines()) if isinstance(node, Model) else None
        if ends_in_semicolon(sql, dialect) and (spelling_of(dialect).wraps_views or not is_view):
            raise DoesNotBuild(
                node, "Its SQL ends in a semicolon, which dbt cannot build.", last_line
            )
        parents = {each.relation for each in self.project.tables_read(node.parents)}
        read = {str(relation).lower() for relation in parents - {node.relation}}
        names = {r: name for r, name in self.names.items() if str(r).lower() in read}
        return Query.of(self._redirected(node, str(query), names), dialect) if names else query

    def check_hooks(self, node: Node, session: Session) -> None:
        """Raises `DoesNotBuild` if a post-hook that the sandbox does not run would stop dbt."""
        hooks, key = self.hooks(node), node.unique_id
        for hook in hooks:
            sql = hook.as_a_query(node.relation, self.warehouse.dialect)
            if sql and not any(other.may_provide(sql) for other in hooks if other is not hook):
                query = Table(f"{PREFIX}_hook", self._redirected(node, sql, self.names))
                try:
                    session.describe(query, [*self.before(key), self.tables[key]])
                except QueryError as error:
                    said = error_text(error, sql)
                    raise DoesNotBuild(node, f"Its {hook} fails: {said}") from error

    def node_of(self, error: QueryError) -> Node:
        """The one whose table the warehouse could not build."""
        keys = [key for key, table in self.tables.items() if table.name == error.table]
        return self.project.nodes[(keys or list(self.tables))[-1]]

    def blame(self, error: QueryError) -> DoesNotBuild | Inconclusive:
        """What it means that the warehouse could not build one of the tables."""
        node = self.node_of(error)
        sql = self.project.compiled[node.unique_id]
        words = error_text(error, f"{sql} {error.statement or ''}")
        hooks = self.hooks(node)
        if error.part in ("setup", "edit"):
            effect = Effect.SETS_UP if error.part == "setup" else Effect.EDITS
            ran = [each for each in hooks if each.effect is effect]
            table = self.tables[node.unique_id]
            texts = table.setup if error.part == "setup" else table.edits
            hook = ran[texts.index(error.statement) if error.statement in texts else 0]
            # A hook may need what another one, which did not run, would have made.
            if all(each.effect is effect for each in hooks if each.key == hook.key):
                return DoesNotBuild(node, f"Its {hook} fails: {words}")
            return _unrunnable(node, hook, words)
        skipped = [h for h in hooks if h.key != "post_hook" and h.effect is not Effect.SETS_UP]
        if suspects := [hook for hook in skipped if hook.may_provide(sql)]:
            return _unrunnable(node, suspects[0], f"Without it, the SQL does not build: {words}")
        line = None
        if error.line and isinstance(node, Model):
            above = sql.count("\n", 0, sql.index(str(Query.of(sql, self.warehouse.dialect))))
            line = source_line(node.raw_sql, sql, error.line + above)
        return DoesNotBuild(node, f"Its SQL does not build: {words}", line)

    def _free_name(self, node: Node, prefix: str) -> str:
        name = PREFIX + prefix + re.sub(r"\W", "_", node.relation.identifier.lower(), flags=re.A)
        name = name[:56]  # PostgreSQL cuts a name at 63 characters
        taken = {table.name for table in self.tables.values()}
        return f"{name}_{len(taken)}" if name in taken else name

    def _table(self, node: Node, name: str) -> Table:
        query = self.query(node, _compiled(node, self.project))
        hooks = self.hooks(node)
        if refused := [each for each in hooks if each.effect is Effect.CANNOT_SET_UP]:
            raise _unrunnable(node, refused[0], "It could lift the sandbox's guards.")
        with_own = self.names | {node.relation: name}
        table = Table(
            name,
            str(query),
            setup=tuple(each.sql for each in hooks if each.effect is Effect.SETS_UP),
            edits=tuple(
                self._redirected(node, each.sql, with_own)
                for each in hooks
                if each.effect is Effect.EDITS
            ),
        )
        if not isinstance(node, Model):
            return table
        if node.contract_enforced:
            constraints = tuple(self._resolved(each, node, with_own) for each in node.constraints)
            table = replace(table, contract=node.columns, constraints=constraints)
        return replace(table, config={**node.config, "materialized": node.materialized})

    def _resolved(
        self, constraint: Constraint, model: Model, names: Mapping[Relation, str]
    ) -> Constraint:
        """With the SQL name of what a foreign key points at, in place of its `ref` or `source`."""
        arguments = re.findall(r"['\"]([^'\"]+)['\"]", constraint.to or "")
        for node in (*self.project.tables_read(model.parents), model):
            if node.name in (".".join(arguments), *arguments):
                built = queries.table(node.relation, self.warehouse.dialect)
                return replace(constraint, to=names.get(node.relation, built))
        return constraint

    def _redirected(self, node: Node, sql: str, names: Mapping[Relation, str]) -> str:
        try:
            return redirect(sql, self.warehouse.dialect, names)
        except UnparsedSql as error:
            reason = f"The SQL of {node.name} cannot be pointed at its changed parents: {error}."
            raise Inconclusive(Reason.UNPARSED_SQL, reason) from error


def error_text(error: QueryError, sql: str) -> str:
    """The warehouse's words, masked if they could hold a row's value."""
    if error.saw_data:
        return mask_error(str(error), sql)
    return " ".join(str(error)[:MAX_ERROR_CHARACTERS].split())


def _compiled(node: Node, project: Project) -> str:
    if isinstance(node, Model) and node.language != "sql":
        reason = f"{node.label} is a Python model, and the sandbox runs only SQL."
        raise Inconclusive(Reason.PYTHON_MODEL, reason)
    if (sql := project.compiled.get(node.unique_id)) is not None:
        return sql
    failure = project.why_not_compiled(node.unique_id)
    if failure.kind == "own_code":
        raise DoesNotBuild(node, f"dbt cannot compile it: {failure.message}")
    raise Inconclusive(Reason.NOT_COMPILED, f"dbt did not compile {node.name}: {failure.message}")


def _unrunnable(node: Node, hook: Statement, detail: str) -> Inconclusive:
    reason = f"The sandbox cannot run the {hook} of {node.name}. {detail}"
    return Inconclusive(Reason.UNRUNNABLE_HOOK, reason)
