"""A dbt project's parts, with the differences between manifest versions ironed out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, Literal, cast

from certification_pipeline import globs

NodeKind = Literal["model", "source", "seed", "snapshot", "function"]
EPHEMERAL_PREFIX = "__dbt__cte__"
"""What dbt puts before an ephemeral model's name when it inlines that model as a CTE."""

_QUOTED_NAME = re.compile(r'"(?:[^"]|"")+"|`(?:[^`]|``)+`')
_LISTED_NAME = re.compile(rf"(?:{_QUOTED_NAME.pattern}|[^,])+")
_COLUMN_LISTS = ("combination_of_columns", "column_list", "column_names", "columns")


@dataclass(frozen=True, slots=True)
class Relation:
    database: str | None
    schema: str | None
    identifier: str

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.database, self.schema, self.identifier)))

    def __str__(self) -> str:
        return ".".join(self.parts)


@dataclass(frozen=True, slots=True)
class Constraint:
    type: str
    columns: tuple[str, ...]
    """Without quotes. For a column's own constraint, that column."""
    expression: str | None = None
    name: str | None = None
    on_column: bool = False
    """Whether it is declared on its column, and not on the model."""
    to: str | None = None
    """What a foreign key points at, as written: `ref('dim_client')`."""
    to_columns: tuple[str, ...] = ()


@dataclass(slots=True)  # there are many, and a frozen one takes five times as long to make
class Column:
    name: str
    """Without quotes. Unless it is `quoted`, `parent.child` is a nested column."""
    description: str = ""
    data_type: str | None = None
    meta: Mapping[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    policy_tags: tuple[str, ...] = ()
    quoted: bool = False
    """Whether its name is in quotes in the DDL that dbt writes."""


@dataclass(frozen=True, slots=True)
class Measure:
    """A measure of a semantic model."""

    name: str
    expr: str | None = None
    has_non_additive_dimension: bool = False
    is_sum: bool = True

    @property
    def column(self) -> str:
        return (self.expr or self.name).strip().lower()


@dataclass(frozen=True, slots=True)
class Partitioning:
    """From `partition_by`, else `event_time`."""

    column: str
    granularity: str = "day"
    data_type: str | None = None
    integer_range: tuple[int, int, int] | None = None
    """Start, end and interval."""
    ingestion_time: bool = False


@dataclass(frozen=True, slots=True)
class Freshness:
    """What a source declares. With no field and no query, dbt asks the table's metadata."""

    warn_after: timedelta | None = None
    error_after: timedelta | None = None
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None
    """With `this` filled in."""
    filter: str | None = None


@dataclass(slots=True)  # not frozen, for the same reason as `Column`
class DataTest:
    unique_id: str
    name: str = ""
    package: str = ""
    path: str = ""
    """The YAML file of a generic test, the SQL file of a singular one."""
    generic: str | None = None
    """The generic test's name without its namespace. None for a singular test."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    column: str | None = None
    """Without quotes. It may be an expression."""
    enabled: bool = True
    severity: str = "error"
    """In lower case."""
    where: str | None = None
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    fail_calc: str = "count(*)"
    limit: int | None = None
    parents: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    raw_sql: str = ""
    tags: tuple[str, ...] = ()
    attached_to: str | None = None
    """The node under which it is declared. None for a singular test."""
    generic_package: str | None = None
    """The package that defines the generic test, such as `elementary`."""

    @property
    def columns(self) -> tuple[str, ...]:
        for key in _COLUMN_LISTS:
            if key in self.arguments:
                return column_list(self.arguments[key])
        return (self.column,) if self.column else ()


@dataclass(frozen=True, slots=True)
class UnitTest:
    unique_id: str
    name: str
    path: str = ""
    """The YAML file that declares it."""
    enabled: bool = True
    package: str = ""
    tags: tuple[str, ...] = ()
    expected: str = ""
    """Its expected rows as JSON, also where a fixture file holds them."""


@dataclass(frozen=True, slots=True)
class Node:
    """Something that SQL can read or call: a source, seed, snapshot, function or model."""

    unique_id: str
    name: str
    """For a source, `source_name.table_name`."""
    relation: Relation
    package: str = ""
    path: str = ""
    """Relative to the dbt project, so an installed package's starts with its install folder."""
    columns: tuple[Column, ...] = ()
    meta: Mapping[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    group_owner: str | None = None
    partitioning: Partitioning | None = None
    parents: tuple[str, ...] = ()
    tests: tuple[DataTest, ...] = ()
    """The data tests that read it, wherever they are declared, and its own disabled ones."""
    freshness: Freshness | None = None

    @property
    def kind(self) -> NodeKind:
        return cast(NodeKind, self.unique_id.partition(".")[0])

    @property
    def own_tests(self) -> tuple[DataTest, ...]:
        """Those declared under it, and the singular tests that read it."""
        return tuple(test for test in self.tests if test.attached_to in (None, self.unique_id))

    @property
    def owner(self) -> str | None:
        declared = self.meta.get("owner")
        if isinstance(declared, Mapping):
            declared = declared.get("email") or declared.get("name")
        names = declared if isinstance(declared, list) else [declared]
        owners = [name.strip() for name in names if isinstance(name, str) and name.strip()]
        return ", ".join(owners) or self.group_owner

    def column(self, name: str) -> Column | None:
        return next((c for c in self.columns if c.name.lower() == name.lower()), None)


@dataclass(frozen=True, slots=True)
class Model(Node):
    path_in_package: str = ""
    yaml_path: str | None = None
    fqn: tuple[str, ...] = ()
    version: str | None = None
    description: str = ""
    language: str = "sql"
    materialized: str = "view"
    config: Mapping[str, Any] = field(default_factory=dict)
    """As dbt rendered it."""
    contract_enforced: bool = False
    constraints: tuple[Constraint, ...] = ()
    """The model's and its columns'."""
    unique_key: tuple[str, ...] = ()
    measures: tuple[Measure, ...] = ()
    primary_entity: str | None = None
    """The column or expression that its semantic model gives as its key."""
    deprecation_date: date | None = None
    latest_version: str | None = None
    macros: tuple[str, ...] = ()
    raw_sql: str = ""
    unit_tests: tuple[UnitTest, ...] = ()
    incremental_strategy: str | None = None
    """None is the adapter's default."""
    on_schema_change: str = "ignore"
    event_time: str | None = None

    @property
    def label(self) -> str:
        """A short name that tells versions apart."""
        return f"{self.name}.v{self.version}" if self.version else self.name

    @property
    def is_ephemeral(self) -> bool:
        return self.materialized == "ephemeral"

    @property
    def is_incremental(self) -> bool:
        return self.materialized == "incremental"

    @property
    def grain(self) -> tuple[str, ...]:
        keys = [c.columns for c in self.constraints if c.type == "primary_key"]
        primary_key = tuple(column for columns in keys for column in columns)
        return column_list(self.meta.get("grain")) or primary_key or self.unique_key

    def is_meant_by(self, selector: str) -> bool:
        return selector in (self.name, self.label, self.unique_id) or self.is_under(selector)

    def is_in_scope(self, applies_to: Sequence[str]) -> bool:
        """A glob that starts with `!` leaves models out. The last one that matches decides."""
        matching = (glob for glob in reversed(applies_to) if self.is_under(glob.removeprefix("!")))
        return not next(matching, "!").startswith("!")

    def is_under(self, glob: str) -> bool:
        return globs.matches(self.path, glob) or (
            self.path != self.path_in_package and globs.matches(self.path_in_package, glob)
        )


@dataclass(frozen=True, slots=True)
class Exposure:
    unique_id: str
    name: str
    type: str = ""
    owner: str | None = None
    url: str | None = None
    parents: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Macro:
    unique_id: str
    name: str
    package: str
    path: str
    sql: str
    macros: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class CompileFailure:
    kind: Literal["own_code", "needs_connection", "warehouse", "writes", "not_compiled"]
    message: str


@dataclass(frozen=True, slots=True)
class Hook:
    sql: str | None
    """None where it cannot be rendered without running something. It may be blank."""
    source: str
    """As its author wrote it."""


@dataclass(frozen=True, slots=True)
class Hooks:
    header: Hook | None = None
    """The `sql_header`."""
    pre: tuple[Hook, ...] = ()
    post: tuple[Hook, ...] = ()


@dataclass(frozen=True, slots=True)
class CompiledUnitTest:
    sql: str
    """The model's SQL, with the fixtures inlined."""
    expected_sql: str
    columns: tuple[str, ...] | None
    """Those that dbt compares. None is all of them."""


@dataclass(frozen=True, slots=True)
class Flags:
    """The project's `flags` that turn a warning of dbt's into a failure."""

    warn_error: bool = False
    errors: frozenset[str] = frozenset()
    """The names of the warnings that `warn_error_options` makes errors."""

    @property
    def warning_fails_test(self) -> bool:
        return self.warn_error or "LogTestResult" in self.errors


def unquoted(name: str) -> str:
    name = name.strip()
    if not name.startswith(('"', "`")) or not _QUOTED_NAME.fullmatch(name):
        return name
    return name[1:-1].replace(name[0] * 2, name[0])


def column_list(value: Any) -> tuple[str, ...]:
    """Column names as people write them: a list, one name, or names with commas between."""
    if isinstance(value, str):
        value = [value] if "(" in _QUOTED_NAME.sub("", value) else _LISTED_NAME.findall(value)
    if not value or not isinstance(value, list | tuple):
        return ()
    return tuple(unquoted(name) for name in value if isinstance(name, str) and name.strip())
