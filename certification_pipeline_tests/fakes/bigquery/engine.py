"""One job's statements: analysed by Google's analyser, priced, and executed on DuckDB."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

import duckdb
import sqlglot
from sqlglot import exp

from certification_pipeline_tests.fakes import googlesql
from certification_pipeline_tests.fakes.bigquery import billing
from certification_pipeline_tests.fakes.bigquery.errors import ApiError
from certification_pipeline_tests.fakes.bigquery.storage import duckdb_type, exact_numerics

MAX_SUBQUERIES = 600  # BigQuery has such a limit, and does not publish it


@dataclass
class Prepared:
    statement_type: str
    columns: list[tuple[str, str]]
    scans: list[billing.Scan]
    query: exp.Expr | None = None
    target: str | None = None
    """The temp table that it creates or drops."""
    definitions: dict[str, str] | None = None
    required: tuple[tuple[str, ...], ...] = ()
    """The paths of its NOT NULL fields. `[]` stands for an array's elements."""


class Session:
    def __init__(self, storage, iam, member):
        self.storage = storage
        self.iam = iam
        self.member = member
        self.temp_tables = {}
        self.variables = {}
        """Each script variable's type and value, also those of `@@` variables."""
        self._functions = {}

    def declare_function(self, sql):
        create = sqlglot.parse_one(sql, read="bigquery")
        if not create.find(exp.TemporaryProperty):
            raise ApiError("accessDenied", "Access Denied: bigquery.routines.create")
        analysis = self._analyse(sql, {})
        names = [parameter.name.lower() for parameter in create.this.expressions]
        self._functions[create.this.this.name.lower()] = analysis, names, create.expression

    def prepare(self, sql):
        tree = sqlglot.parse_one(sql, read="bigquery")
        if isinstance(tree, exp.Query):
            return Prepared("SELECT", *self._plan(sql, tree))
        if isinstance(tree, exp.Drop):
            return self._prepare_drop(tree)
        if isinstance(tree, exp.Create) and tree.find(exp.TemporaryProperty):
            columns, scans, query = self._plan(sql, tree.expression)
            declared = tree.this.expressions if isinstance(tree.this, exp.Schema) else ()
            required = tuple(_required(declared))
            for constraint in list(tree.this.find_all(exp.ColumnConstraint)):
                constraint.pop()
            definitions = {c.name: c.kind.sql("bigquery") for c in declared} or dict(columns)
            name = tree.this.find(exp.Table).name
            if name in self.temp_tables:
                raise ApiError("duplicate", f"Already Exists: Table {name}")
            return Prepared("CREATE_TABLE_AS_SELECT", [], scans, query, name, definitions, required)
        if not (target := tree.find(exp.Table)).db and target.name in self.temp_tables:
            _, scans, _ = self._plan(sql, tree)
            return Prepared(tree.key.upper(), [], scans, tree, target.name)
        return self._prepare_write(tree)

    def execute(self, prepared):
        """The rows that the statement returns."""
        try:
            if prepared.statement_type == "SELECT":
                return self.storage.duckdb.execute(self._translated(prepared.query)).fetchall()
            if prepared.statement_type == "CREATE_TABLE_AS_SELECT":
                table = self.storage.create(prepared.target, prepared.definitions)
                query = self._translated(prepared.query)
                self.storage.duckdb.execute(f"INSERT INTO {table.stored_as} {query}")
                self._require_values(table, prepared.required)
                self.temp_tables[prepared.target] = table
            elif prepared.statement_type == "DROP_TABLE":
                self.temp_tables.pop(prepared.target, None)
            elif prepared.target:
                self._edit(prepared.query.copy(), self.temp_tables[prepared.target])
            else:
                raise AssertionError(
                    f"a {prepared.statement_type} would have written to production"
                )
        except (duckdb.ConversionException, duckdb.InvalidInputException) as error:
            raise ApiError("invalidQuery", str(error).splitlines()[0]) from error
        return []

    def _edit(self, statement, table):
        target = statement.this.find(exp.Table)
        del target.meta["table"]
        if not isinstance(statement, exp.Insert) and not target.alias:
            target.set("alias", exp.TableAlias(this=exp.to_identifier(target.name)))
        target.set("this", exp.to_identifier(table.stored_as))
        self.storage.duckdb.execute(self._translated(statement))

    def _require_values(self, table, required):
        for *parents, leaf in required:
            rows = f"SELECT t AS holder FROM {table.stored_as} AS t"
            for step in parents:
                value = "unnest(holder)" if step == "[]" else f'holder."{step}"'
                rows = f"SELECT {value} AS holder FROM ({rows})"
            nulls = f'FROM ({rows}) WHERE holder IS NOT NULL AND holder."{leaf}" IS NULL'
            if self.storage.duckdb.execute(nulls).fetchall():
                raise ApiError("invalidQuery", f"Required field {leaf} cannot be null")

    def _prepare_drop(self, drop):
        table = drop.find(exp.Table)
        if table.db not in ("", "_SESSION"):
            return self._prepare_write(drop)
        if table.name not in self.temp_tables and not drop.args.get("exists"):
            raise ApiError("notFound", f"Not found: Table {table.name}")
        return Prepared("DROP_TABLE", [], [], target=table.name)

    def _prepare_write(self, tree):
        name = _name(tree.find(exp.Table))
        dataset = name.rpartition(".")[0]
        if dataset not in self.storage.datasets:
            raise self.storage.not_found("Dataset", dataset)
        if isinstance(tree, exp.Create):
            self.iam.require(self.member, "bigquery.tables.create", dataset)
            return Prepared("CREATE_TABLE", [], [])
        self.iam.require(self.member, "bigquery.tables.updateData", name)
        return Prepared(tree.key.upper(), [], [])

    def _plan(self, sql, query):
        _check_shape(query)
        tables, references = {}, defaultdict(list)
        for node in query.find_all(exp.Table):
            if table := self._table(node):
                tables[_name(node)] = node.meta["table"] = table
                references[_name(node)].append(node)
        analysis = self._analyse(sql, {name: table.columns for name, table in tables.items()})
        scans = [
            billing.scan(self.storage, tables[name], references[name], columns)
            for name, columns in analysis.reads.items()
        ]
        return analysis.columns, scans, query

    def _table(self, node):
        if node.db in ("", "_SESSION"):
            return self.temp_tables.get(node.name)
        name = _name(node)
        if name.count(".") < 2:
            return None  # an array of an outer table, or a name that the analyser will refuse
        if (dataset := ".".join(name.split(".")[:2])) not in self.storage.datasets:
            raise self.storage.not_found("Dataset", dataset)
        table = self.storage.get(name)
        self.iam.require(self.member, "bigquery.tables.getData", name)
        if version := node.args.get("version"):
            return table.as_of(datetime.fromisoformat(version.find(exp.Literal).name))
        return table

    def _analyse(self, sql, tables):
        words = set(re.findall(r"\w+", sql.lower()))
        variables = {name: kind for name, (kind, _) in self.variables.items() if name in words}
        functions = [analysis for analysis, _, _ in self._functions.values()]
        try:
            return googlesql.analyse(sql, tables, variables=variables, functions=functions)
        except googlesql.Rejected as error:
            raise ApiError("invalidQuery", str(error)) from error

    def _translated(self, query):
        query = query.copy()
        for node in reversed(list(query.walk())):
            if (replacement := self._replacement(node)) is not node:
                node.replace(replacement)
        return query.sql("duckdb")

    def _replacement(self, node):
        if isinstance(node, exp.Table) and "table" in node.meta:
            table = node.meta["table"]
            rows = f"SELECT * FROM {table.stored_as} WHERE {table.row_filter or 'true'}"
            alias = node.args.get("alias") or exp.to_identifier(node.name.rpartition(".")[2])
            return sqlglot.parse_one(rows, read="duckdb").subquery(alias)
        if isinstance(node, exp.Anonymous) and node.name.lower() in self._functions:
            _, names, body = self._functions[node.name.lower()]
            given = dict(zip(names, node.expressions, strict=True))
            return exp.paren(
                body.transform(
                    lambda n: exp.paren(given[n.name.lower()]) if isinstance(n, exp.Column) else n
                ).transform(exact_numerics)
            )
        if isinstance(node, exp.Column | exp.Dot):
            name = node.sql("bigquery").removeprefix("@@").lower()
            if name in self.variables:
                return _literal(*self.variables[name])
            if isinstance(node, exp.Column) and node.table.lower() in self.variables:
                whole = _literal(*self.variables[node.table.lower()])
                return exp.Dot(this=exp.paren(whole), expression=node.this)
        return exact_numerics(node)


def _required(definitions, path=()):
    for definition in definitions:
        here, kind = (*path, definition.name), definition.kind
        if any(isinstance(c.kind, exp.NotNullColumnConstraint) for c in definition.constraints):
            yield here
        if kind.is_type("array"):
            here, kind = (*here, "[]"), kind.expressions[0]
        if kind.is_type("struct"):
            yield from _required(kind.expressions, here)


def _literal(kind, value):
    if isinstance(value, dict):
        members = ((exp.to_identifier(name), exp.convert(item)) for name, item in value.items())
        value = exp.Struct(expressions=[exp.PropertyEQ(this=k, expression=v) for k, v in members])
    return exp.cast(exp.convert(value), duckdb_type(kind), dialect="duckdb")


def _name(table):
    return ".".join(part.name for part in table.parts)


def _check_shape(query):
    sizes = {cte.alias: len(list(cte.find_all(exp.Select))) for cte in query.find_all(exp.CTE)}
    inlined = sum(sizes.get(table.name, 0) for table in query.find_all(exp.Table) if not table.db)
    if len(list(query.find_all(exp.Select))) + inlined > MAX_SUBQUERIES:
        raise ApiError(
            "resourcesExceeded",
            "Resources exceeded during query execution: Not enough resources for query planning - "
            "too many subqueries or query is too complex.",
        )
    outermost = query.unnest()
    if any(w.recursive and w.parent is not outermost for w in query.find_all(exp.With)):
        raise ApiError(
            "invalidQuery",
            "WITH RECURSIVE is only allowed at the top level of the SELECT, "
            "CREATE TABLE AS SELECT, CREATE VIEW, INSERT, EXPORT DATA statements.",
        )
