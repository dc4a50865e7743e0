"""One assignment's queries."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime

from certification_pipeline import logs
from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.nodes import Column, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Access, Script
from certification_pipeline.warehouses.base import (
    PREFIX,
    Answer,
    Answers,
    Fault,
    Field,
    Plan,
    Probe,
    QueryError,
    Receipt,
    Table,
    WrongIdentity,
    building,
)
from certification_pipeline.warehouses.contracts import require_foreign_keys
from certification_pipeline.warehouses.guards import require_safe
from certification_pipeline.warehouses.postgres import ddl, faults, permissions, snapshot
from certification_pipeline.warehouses.postgres.connection import Connection, Row
from certification_pipeline.warehouses.postgres.setup import can_set_up, setup_of
from certification_pipeline.warehouses.postgres.spelling import (
    CREATE_JSON_TEXT,
    DIALECT,
    JSON_TEXT,
    quoted,
    string,
)

_Fields = tuple[Field, ...]

_RELATION = """\
SELECT c.oid, has_schema_privilege(n.oid, 'USAGE')
  AND has_any_column_privilege(c.oid, 'SELECT') AS is_readable
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE (nspname, relname) = ({schema}, {name}) AND relkind IN ('r', 'p', 'v', 'm', 'f')"""
_FUNCTION = """\
SELECT 1 FROM pg_proc JOIN pg_namespace AS n ON n.oid = pronamespace
WHERE (nspname, proname) = ({schema}, {name})"""
_KEYS = """\
SELECT indisprimary, (SELECT json_agg(attname ORDER BY array_position(indkey, attnum))
  FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])) AS names
FROM pg_index
WHERE indrelid = to_regclass({}) AND indisunique AND indpred IS NULL AND indexprs IS NULL"""


class PostgresSession:
    def __init__(
        self, connection: Connection, access: Access, relations: Collection[Relation]
    ) -> None:
        self._connection = connection
        self._access = access
        self._relations = relations
        [self._database] = access.scope
        self._scripts: list[Script] = []
        self._found: dict[int, str] = {}
        """The production tables that `columns` has seen, by oid."""
        self._described: dict[str, _Fields] = {}

    def columns(self, relation: Relation) -> _Fields | None:
        if not (found := self._look_up(_RELATION, relation)):
            return None
        if not found[0]["is_readable"]:
            reason = f"The role {self._access.identity} may not read {relation}."
            remedy = permissions.remedy(self._connection, [relation, *self._relations])
            raise WrongIdentity(Reason.ACCESS_DENIED, reason, remedy)
        self._found[found[0]["oid"]] = str(relation)
        with self._checked():
            # Unlike `SELECT *`, this needs no right to columns that the model may never read.
            row_type = quoted(relation.schema or "public", relation.identifier)
            return self._connection.fields(f"SELECT (CAST(NULL AS {row_type})).*")

    def has_function(self, relation: Relation) -> bool:
        return bool(self._look_up(_FUNCTION, relation))

    def built_at(self, relation: Relation) -> None:
        """PostgreSQL keeps no such time."""

    def as_of(self, relation: Relation, time: datetime) -> None:
        """Nor a table's past."""

    def describe(self, table: Table, after: Sequence[Table] = ()) -> _Fields:
        earlier: dict[str, _Fields] = {}
        for each in after:
            earlier[each.name] = self._describe(each, earlier)
            if each.is_cast:
                with building(each, "query"):
                    earlier[each.name] = self.describe_contract(each.contract)
        fields = self._describe(table, earlier)
        with suppress(QueryError):  # `faults` says what is wrong with the contract
            if table.is_cast:
                return faults.as_promised(fields, self.describe_contract(table.contract))
        return fields

    def faults(
        self, table: Table, fields: Sequence[Field], macros: Collection[str] = ()
    ) -> tuple[Fault, ...]:
        with self._connection.scratch():
            return tuple(faults.find(table, fields, macros, self._connection))

    def describe_contract(self, contract: Sequence[Column]) -> _Fields:
        if (key := repr(contract)) not in self._described:
            self._described[key] = faults.promised(self._connection, contract)
        return self._described[key]

    def newest(self, sql: str) -> date | datetime | int | None:
        with self._checked():
            [value] = self._select(sql)[0].values()
        if not isinstance(value, str):
            return value if isinstance(value, int) else None
        with suppress(ValueError):
            return (datetime if ":" in value else date).fromisoformat(value)
        return None

    def run(self, plan: Plan) -> Answers:
        with self._checked(keep=plan.keep):
            for table in plan.tables:
                with logs.step(f"Building {table.name}"):
                    self._build(table)
            if any(JSON_TEXT in probe.sql for probe in plan.probes):
                self._connection.define(CREATE_JSON_TEXT)
            with logs.step("Running the probes"):
                return {probe: self._answer(probe) for probe in plan.probes}

    def preview(self, plan: Plan) -> None:
        self._scripts.append(plan.script(lambda table: (ddl.create(table), ddl.fill(table))))

    def receipt(self) -> Receipt:
        return Receipt(access=self._access, scripts=tuple(self._scripts))

    @contextmanager
    def _checked(self, *, keep: bool = False) -> Iterator[None]:
        """Work that counts only if the snapshot could show its tables. Its locks end with it."""
        with self._connection.scratch() as kept:
            try:
                yield
            except QueryError:
                snapshot.require_whole(self._connection, self._found)
                raise
            snapshot.require_whole(self._connection, self._found)
            if keep:
                kept()

    def _describe(self, table: Table, earlier: Mapping[str, _Fields]) -> _Fields:
        """Among empty stand-ins for the earlier tables that it names."""
        texts = " ".join([table.sql, *table.setup])
        stand_ins = [
            f"CREATE TEMP TABLE {name} ({', '.join(f'{quoted(f.name)} {f.type}' for f in fields)})"
            for name, fields in earlier.items()
            if name in texts
        ]
        if (key := repr((table, stand_ins))) not in self._described:
            with self._checked():
                for statement in stand_ins:
                    self._connection.define(statement)
                with self._set_up(table, with_rows=False):
                    self._described[key] = _distinct(self._connection.fields(table.sql))
        return self._described[key]

    def _build(self, table: Table) -> None:
        with self._set_up(table, with_rows=True):
            for statement in (ddl.create(table), *ddl.indexes(table, only_unique=True)):
                self._connection.define(statement)
            self._query(ddl.fill(table))
            require_foreign_keys(table, DIALECT, self._keys_of, self._query)
            for edit in table.edits:
                with building(table, "edit", edit):
                    self._query(edit)
        # Nothing else gathers a temp table's statistics, and joins are planned by them.
        self._connection.query("SET LOCAL default_statistics_target = 10")
        self._connection.query(f"ANALYZE {table.name}")

    @contextmanager
    def _set_up(self, table: Table, *, with_rows: bool) -> Iterator[None]:
        """Runs the table's setup, and takes it back afterwards, with whatever its query set."""
        require_safe(table, DIALECT, can_set_up)
        undo = []
        for statement in table.setup:
            setup = setup_of(statement, of_a_view=table.is_view)
            assert setup
            with building(table, "setup", statement):
                if setup.define:
                    self._connection.define(setup.define)
                if setup.run and (with_rows or not setup.define):
                    self._query(setup.run)
            undo.append(setup.undo)
        with building(table, "query"):
            yield
        for statement in filter(None, reversed(undo)):
            self._connection.define(statement)
        self._connection.reset()

    def _query(self, sql: str) -> list[Row]:
        try:
            return self._connection.query(sql)
        except QueryError as error:
            if error.saw_data:  # its locks are gone, and they tell which tables it read
                with suppress(QueryError):
                    self._connection.query(f"EXPLAIN {sql}")
            raise

    def _select(self, sql: str) -> list[Row]:
        return self._query(f"SELECT * FROM ({sql}\n) AS {PREFIX}answer")

    def _answer(self, probe: Probe) -> Answer | QueryError | Inconclusive:
        answer = probe.answer(self._select, self._select)
        self._connection.reset()
        return answer

    def _keys_of(self, name: str) -> list[tuple[bool, list[str]]]:
        keys = self._connection.query(_KEYS.format(string(name)))
        return [(key["indisprimary"], json.loads(key["names"])) for key in keys]

    def _look_up(self, query: str, relation: Relation) -> list[Row]:
        if relation.database and relation.database.lower() != self._database.lower():
            raise Inconclusive(
                Reason.EXTERNAL_ACCESS,
                f"{relation} is not in {self._database}, and PostgreSQL reads no other database.",
            )
        names = {"schema": relation.schema or "public", "name": relation.identifier}
        return self._connection.query(query.format(**{k: string(v) for k, v in names.items()}))


def _distinct(fields: _Fields) -> _Fields:
    """A query may return a name twice, and a table may not."""
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            raise QueryError(f"It returns `{name}` more than once.", saw_data=False)
    return fields
