"""The fields of `manifest.json` that are read, from schema v7 to dbt 2.0. The rest is skipped."""

from typing import Any

from msgspec import Raw, Struct, field


class Fields(Struct, gc=False):
    pass


class DependsOn(Fields):
    nodes: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()


class Constraint(Fields):
    type: str = ""
    columns: tuple[str, ...] | None = None
    expression: str | None = None
    name: str | None = None
    to: str | None = None
    to_columns: tuple[str, ...] | None = None


class ColumnConfig(Fields):
    meta: dict[str, Any] | None = None
    tags: tuple[str, ...] | str | None = None
    policy_tags: tuple[Any, ...] | None = None


class Column(ColumnConfig):
    name: str = ""
    description: str | None = None
    data_type: str | None = None
    constraints: tuple[Constraint, ...] | None = None
    config: ColumnConfig | None = None
    quote: bool | None = None


class TestMetadata(Fields):
    name: str = ""
    namespace: str | None = None
    kwargs: dict[str, Any] = {}


class Switch(Fields):
    enabled: bool | None = True


class TestConfig(Switch):
    tags: tuple[str, ...] | str | None = None
    severity: str | None = None
    where: str | bool | None = None
    warn_if: str | None = None
    error_if: str | None = None
    fail_calc: str | int | None = None
    limit: int | None = None


class Duration(Fields):
    count: int | None = None
    period: str | None = None


class Freshness(Fields):
    warn_after: Duration | None = None
    error_after: Duration | None = None
    filter: str | None = None


class Entry(Fields):
    """A node, source, function or unit test, enabled or not."""

    unique_id: str
    resource_type: str
    name: str
    package_name: str = ""
    original_file_path: str = ""
    patch_path: str | None = None
    fqn: tuple[str, ...] = ()
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    source_name: str | None = None
    description: str | None = None
    language: str | None = None
    raw_code: str | None = None
    compiled_code: str | None = None
    config: Raw = Raw(b"{}")
    meta: dict[str, Any] | None = None
    source_meta: dict[str, Any] | None = None
    tags: tuple[str, ...] | None = None
    columns: dict[str, Column] | list[Column] | None = None
    constraints: tuple[Constraint, ...] | None = None
    depends_on: DependsOn = field(default_factory=DependsOn)
    group: str | None = None
    version: str | int | float | None = None
    latest_version: str | int | float | None = None
    deprecation_date: str | None = None
    test_metadata: TestMetadata | None = None
    column_name: str | None = None
    attached_node: str | None = None
    file_key_name: str | None = None
    model: str | None = None
    expect: dict[str, Any] | None = None
    relation_name: str | None = None
    freshness: Freshness | None = None
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None


class Owner(Fields):
    name: str | None = None
    email: str | list[str] | None = None


class Owned(Fields):
    """A group or an exposure."""

    name: str
    owner: Owner | None = None
    type: str | None = None
    url: str | None = None
    depends_on: DependsOn = field(default_factory=DependsOn)


class Measure(Fields):
    name: str
    agg: str = "sum"
    expr: str | int | None = None
    non_additive_dimension: dict[str, Any] | None = None


class Entity(Fields):
    name: str
    type: str = ""
    expr: str | None = None


class Metric(Fields):
    depends_on: DependsOn = field(default_factory=DependsOn)


class SemanticModel(Metric):
    measures: tuple[Measure, ...] | None = None
    entities: tuple[Entity, ...] | None = None


class Macro(Fields):
    name: str
    package_name: str
    original_file_path: str = ""
    macro_sql: str = ""
    depends_on: DependsOn = field(default_factory=DependsOn)


class Metadata(Fields):
    dbt_schema_version: str
    adapter_type: str | None = None
    project_name: str | None = None
    project_id: str | None = None


class Manifest(Fields):
    metadata: Metadata
    nodes: dict[str, Entry]
    sources: dict[str, Entry] = {}
    functions: dict[str, Entry] | None = None
    unit_tests: dict[str, Entry] | None = None
    macros: dict[str, Macro] = {}
    exposures: dict[str, Owned] = {}
    groups: dict[str, Owned] | None = None
    semantic_models: dict[str, SemanticModel] | None = None
    metrics: dict[str, Metric] | None = None
    disabled: dict[str, list[Entry]] | None = None
