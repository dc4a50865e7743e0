"""Turns `manifest.json` into a `Project`. Raw JSON goes no further than this."""

import codecs
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import msgspec

from certification_pipeline.errors import InputError
from certification_pipeline.project import manifest_schema as raw
from certification_pipeline.project.graph import Project, with_built_sources
from certification_pipeline.project.nodes import (
    Column,
    Constraint,
    DataTest,
    Exposure,
    Freshness,
    Macro,
    Measure,
    Model,
    Node,
    NodeKind,
    Partitioning,
    Relation,
    UnitTest,
    column_list,
    unquoted,
)

MAX_MANIFEST_BYTES = 1_000_000_000
OLDEST_SCHEMA = 7

_NODE_KINDS = get_args(NodeKind)

_decode_config = msgspec.json.Decoder(dict[str, Any]).decode
_decode_switch = msgspec.json.Decoder(raw.Switch).decode
_decode_test_config = msgspec.json.Decoder(raw.TestConfig).decode


def load_manifest(
    path: Path, root: Path | None = None, package_dirs: Mapping[str, str] | None = None
) -> Project:
    """`package_dirs` says where installed packages lie, if not at `dbt_packages/<name>`."""
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_MANIFEST_BYTES:,} bytes.")
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        manifest = msgspec.json.decode(content, type=raw.Manifest)
        schema = re.search(r"/manifest/v(\d+)", manifest.metadata.dbt_schema_version)
        if not schema or int(schema[1]) < OLDEST_SCHEMA:
            raise InputError(f"{path} is not a manifest of dbt 1.3 or later.")
        return _Reader(manifest, package_dirs or {}, root).project()
    except OSError as error:
        raise InputError(f"Cannot read the manifest {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a dbt manifest in UTF-8: {error}.") from error


class _Reader:
    def __init__(
        self, manifest: raw.Manifest, package_dirs: Mapping[str, str], root: Path | None
    ) -> None:
        self.root = root
        self.manifest = manifest
        self.package_dirs = package_dirs
        self.name = manifest.metadata.project_name or _root_package(manifest)
        self.group_owners = {g.name: _owner(g) for g in (manifest.groups or {}).values()}
        self.models_named = defaultdict(list)
        for entry in manifest.nodes.values():
            if entry.resource_type == "model":
                self.models_named[entry.name].append(entry)
        self.tests = defaultdict(list)
        for subject, test in self._tests():
            self.tests[subject].append(test)
        self.unit_tests = defaultdict(list)
        for subject, unit_test in self._unit_tests():
            self.unit_tests[subject].append(unit_test)
        self.measures: dict[str, list[Measure]] = defaultdict(list)
        self.primary_entities: dict[str, str] = {}
        for semantic in (manifest.semantic_models or {}).values():
            for subject in semantic.depends_on.nodes:
                self.measures[subject] += map(_measure, semantic.measures or ())
                for entity in semantic.entities or ():
                    if entity.type.lower() == "primary":
                        self.primary_entities[subject] = unquoted(entity.expr or entity.name)

    def project(self) -> Project:
        entries = self.manifest.nodes | self.manifest.sources | (self.manifest.functions or {})
        nodes = {
            key: self._node(entry)
            for key, entry in entries.items()
            if entry.resource_type in _NODE_KINDS
            and _decode_switch(entry.config).enabled is not False  # dbt 2.0 lists these too
        }
        return Project(
            name=self.name,
            adapter=self.manifest.metadata.adapter_type or "",
            root=self.root,
            nodes=with_built_sources(nodes),
            compiled={key: e.compiled_code for key, e in entries.items() if e.compiled_code},
            exposures=tuple(
                Exposure(
                    key, e.name, e.type or "", _owner(e), e.url, self._read_through(e.depends_on)
                )
                for key, e in self.manifest.exposures.items()
            ),
            macros={
                key: Macro(
                    key,
                    m.name,
                    m.package_name,
                    self._path(m.package_name, m.original_file_path),
                    m.macro_sql,
                    m.depends_on.macros,
                )
                for key, m in self.manifest.macros.items()
            },
        )

    def _read_through(self, depends_on: raw.DependsOn) -> tuple[str, ...]:
        """With the models behind each metric in its place."""
        layer = {**(self.manifest.metrics or {}), **(self.manifest.semantic_models or {})}
        read: list[str] = []
        for key in depends_on.nodes:
            read += self._read_through(layer[key].depends_on) if key in layer else [key]
        return tuple(dict.fromkeys(read))

    def _node(self, entry: raw.Entry) -> Node:
        config = _decode_config(entry.config)
        columns = list(
            entry.columns.values() if isinstance(entry.columns, dict) else entry.columns or ()
        )
        identifier = entry.identifier or entry.alias or entry.name
        common: dict[str, Any] = {
            "unique_id": entry.unique_id,
            "name": f"{entry.source_name}.{entry.name}" if entry.source_name else entry.name,
            "relation": Relation(entry.database, entry.schema, identifier),
            "package": entry.package_name,
            "path": self._path(entry.package_name, entry.original_file_path),
            "columns": tuple(map(_column, columns)),
            "meta": (entry.source_meta or {}) | (entry.meta or {}) | (config.get("meta") or {}),
            "tags": entry.tags or (),
            "group_owner": self.group_owners.get(entry.group or config.get("group") or ""),
            "partitioning": _partitioning(config),
            "parents": tuple(dict.fromkeys(entry.depends_on.nodes)),
            "tests": tuple(sorted(self.tests[entry.unique_id], key=lambda test: test.unique_id)),
        }
        if entry.resource_type != "model":
            return Node(**common, freshness=_freshness(entry))
        yaml_package, _, yaml_path = (entry.patch_path or "").rpartition("://")
        constraints = [_constraint(c) for c in entry.constraints or ()]
        constraints += [_constraint(c, on) for on in columns for c in on.constraints or ()]
        return Model(
            **common,
            path_in_package=entry.original_file_path.replace("\\", "/"),
            yaml_path=self._path(yaml_package or entry.package_name, yaml_path)
            if yaml_path
            else None,
            fqn=entry.fqn,
            version=None if entry.version is None else str(entry.version),
            latest_version=None if entry.latest_version is None else str(entry.latest_version),
            description=entry.description or "",
            language=entry.language or "sql",
            materialized=config.get("materialized") or "view",
            config=config,
            contract_enforced=bool((config.get("contract") or {}).get("enforced")),
            constraints=tuple(constraints),
            unique_key=column_list(config.get("unique_key")),
            measures=tuple(self.measures[entry.unique_id]),
            primary_entity=self.primary_entities.get(entry.unique_id),
            deprecation_date=date.fromisoformat(day[:10])
            if (day := entry.deprecation_date)
            else None,
            macros=entry.depends_on.macros,
            raw_sql=self._blank_start(common["path"]) + (entry.raw_code or ""),
            unit_tests=tuple(self.unit_tests[entry.unique_id]),
            incremental_strategy=config.get("incremental_strategy"),
            on_schema_change=config.get("on_schema_change") or "ignore",
            event_time=config.get("event_time"),
        )

    def _blank_start(self, path: str) -> str:
        """dbt strips a file's first blank lines, which would shift the line of every finding."""
        try:
            text = (self.root / path).read_bytes() if self.root else b""
        except OSError:
            return ""
        return "\n" * text.count(b"\n", 0, len(text) - len(text.lstrip()))

    def _unit_tests(self) -> Iterator[tuple[str, UnitTest]]:
        listed = self.manifest.unit_tests or {}
        for entry, config in self._with_disabled(listed, "unit_test"):
            tags, enabled = column_list(config.tags), bool(config.enabled)
            path = self._path(entry.package_name, entry.original_file_path)
            rows = msgspec.json.encode((entry.expect or {}).get("rows"), order="sorted").decode()
            package = entry.package_name
            test = UnitTest(entry.unique_id, entry.name, path, enabled, package, tags, rows)
            named = (model.unique_id for model in self.models_named.get(entry.model or "", ()))
            yield from ((subject, test) for subject in entry.depends_on.nodes[:1] or named)

    def _with_disabled(
        self, listed: Mapping[str, raw.Entry], kind: str
    ) -> Iterator[tuple[raw.Entry, raw.TestConfig]]:
        """Each test of that kind, with a config that says whether it is enabled."""
        disabled = [entry for group in (self.manifest.disabled or {}).values() for entry in group]
        for entries, as_enabled in (listed.values(), True), (disabled, False):
            for entry in entries:
                if entry.resource_type == kind:
                    config = _decode_test_config(entry.config)
                    config.enabled = as_enabled and config.enabled is not False
                    yield entry, config

    def _tests(self) -> Iterator[tuple[str, DataTest]]:
        for entry, config in self._with_disabled(self.manifest.nodes, "test"):
            owners = self._owners(entry)
            for owner in owners:
                yield owner, self._test(entry, config, owner)
            if others := set(entry.depends_on.nodes) - owners:
                test = self._test(entry, config, min(owners, default=entry.file_key_name))
                if test.enabled or not test.generic:
                    yield from ((other, test) for other in others)

    def _test(self, entry: raw.Entry, config: raw.TestConfig, attached_to: str | None) -> DataTest:
        arguments = entry.test_metadata.kwargs if entry.test_metadata else {}
        if isinstance(nested := arguments.get("arguments"), dict):
            arguments = arguments | nested
        column = entry.column_name or arguments.get("column_name")
        return DataTest(
            unique_id=entry.unique_id,
            name=entry.name,
            package=entry.package_name,
            path=self._path(entry.package_name, entry.original_file_path),
            generic=entry.test_metadata.name if entry.test_metadata else None,
            arguments=arguments,
            column=unquoted(column) if isinstance(column, str) else None,
            enabled=bool(config.enabled),
            severity=(config.severity or "error").lower(),
            where=str(config.where) if config.where else None,
            warn_if=config.warn_if or "!= 0",
            error_if=config.error_if or "!= 0",
            fail_calc="count(*)" if config.fail_calc is None else str(config.fail_calc),
            limit=config.limit,
            parents=tuple(dict.fromkeys(entry.depends_on.nodes)),
            macros=entry.depends_on.macros,
            raw_sql=entry.raw_code or "",
            tags=entry.tags or (),
            attached_to=attached_to,
            generic_package=self._generic_package(entry),
        )

    def _generic_package(self, test: raw.Entry) -> str | None:
        if not (generic := test.test_metadata):
            return None
        return generic.namespace or _package_of_test(generic.name, test.depends_on.macros)

    def _owners(self, test: raw.Entry) -> set[str]:
        """A `relationships` test depends on both of its ends, but is declared under one."""
        if test.attached_node or not test.test_metadata:
            return {test.attached_node} if test.attached_node else set()
        # Before schema v9, and when a test is disabled, only its place in the YAML tells.
        section, _, name = (test.file_key_name or "").partition(".")
        if section == "sources":
            tested = re.findall(r"'([^']+)'", str(test.test_metadata.kwargs.get("model")))
            return {key for key in test.depends_on.nodes if key.endswith(f".{'.'.join(tested)}")}
        named = self.models_named.get(name, []) if section == "models" else []
        ids = {model.unique_id for model in named}
        return ids & set(test.depends_on.nodes) or ids

    def _path(self, package: str, path: str) -> str:
        path = path.replace("\\", "/")
        if package == self.name or path.startswith("dbt_packages/"):
            return path
        return f"{self.package_dirs.get(package, f'dbt_packages/{package}')}/{path}"


def _root_package(manifest: raw.Manifest) -> str:
    """Before schema v10, a manifest holds only the MD5 of the project's name."""
    for package in {entry.package_name for entry in manifest.nodes.values()}:
        digest = hashlib.md5(package.encode(), usedforsecurity=False).hexdigest()
        if digest == manifest.metadata.project_id:
            return package
    return ""


@lru_cache(maxsize=256)
def _package_of_test(generic: str, macros: tuple[str, ...]) -> str | None:
    return next((key.split(".")[1] for key in macros if key.endswith(f".test_{generic}")), None)


def _column(column: raw.Column) -> Column:
    config, name = column.config or raw.ColumnConfig(), unquoted(column.name)
    return Column(
        name=name,
        description=column.description or "",
        data_type=column.data_type,
        meta=(column.meta or {}) | (config.meta or {}),
        tags=column_list(column.tags) + column_list(config.tags),
        policy_tags=tuple(map(str, column.policy_tags or config.policy_tags or ())),
        quoted=bool(column.quote) or name != column.name.strip(),
    )


def _constraint(constraint: raw.Constraint, on: raw.Column | None = None) -> Constraint:
    return Constraint(
        type=constraint.type,
        columns=(unquoted(on.name),) if on else column_list(constraint.columns),
        expression=constraint.expression,
        name=constraint.name,
        on_column=on is not None,
        to=constraint.to,
        to_columns=column_list(constraint.to_columns),
    )


def _freshness(source: raw.Entry) -> Freshness | None:
    declared = source.freshness or raw.Freshness()
    warn_after, error_after = (
        timedelta(**{f"{after.period}s": after.count})
        if after and after.period and after.count is not None
        else None
        for after in (declared.warn_after, declared.error_after)
    )
    if warn_after is None and error_after is None:
        return None
    query = re.sub(
        r"{{-?\s*this\s*-?}}", lambda _: source.relation_name or "", source.loaded_at_query or ""
    )
    field = source.loaded_at_field or None
    return Freshness(warn_after, error_after, field, query or None, declared.filter)


def _measure(measure: raw.Measure) -> Measure:
    expr = None if measure.expr is None else str(measure.expr)
    is_limited = measure.non_additive_dimension is not None
    return Measure(measure.name, expr, is_limited, is_sum=measure.agg == "sum")


def _owner(owned: raw.Owned) -> str | None:
    owner = owned.owner or raw.Owner()
    email = ", ".join(owner.email) if isinstance(owner.email, list) else owner.email
    return (email or "").strip() or (owner.name or "").strip() or None


def _partitioning(config: Mapping[str, Any]) -> Partitioning | None:
    by = config.get("partition_by")
    if isinstance(by, dict) and by.get("field"):
        return Partitioning(
            column=unquoted(by["field"]),
            granularity=str(by.get("granularity") or "day").lower(),
            data_type=str(by.get("data_type") or "date").lower(),
            integer_range=_integer_range(by.get("range")),
            ingestion_time=bool(by.get("time_ingestion_partitioning")),
        )
    if columns := column_list(by) or column_list(config.get("event_time")):
        return Partitioning(columns[0], str(config.get("batch_size") or "day").lower())
    return None


def _integer_range(span: Any) -> tuple[int, int, int] | None:
    try:
        return int(span["start"]), int(span["end"]), int(span["interval"])
    except (KeyError, TypeError, ValueError):  # dbt parses any; the sandbox says what is wrong
        return None
