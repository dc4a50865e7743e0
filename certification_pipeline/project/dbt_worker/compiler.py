"""Compiles one node of a parsed project, as `dbt build` would just before it ran it."""

import csv
from copy import deepcopy
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from dbt import compilation
from dbt.adapters.factory import get_adapter
from dbt.context.providers import generate_runtime_model_context
from dbt.parser.unit_tests import UnitTestManifestLoader
from dbt_common.exceptions import CompilationError

from .access import Access, Failure

MAX_SEED_BYTES = 2**20
_LOAD_THE_FILE = ("bigquery", "duckdb")
"""Other adapters send a seed's values as dbt has parsed them, so that `1.0` fits an integer."""

# dbt's own macros ask the warehouse, and `full_refresh: false` would defeat `--full-refresh`.
_IS_INCREMENTAL_MODEL = "model.config.materialized == 'incremental'"
_SWITCHES = {
    "is_incremental": f"{_IS_INCREMENTAL_MODEL} and certify_incremental is true",
    "should_full_refresh": f"(certify_incremental is false) if {_IS_INCREMENTAL_MODEL}"
    " else config.get('full_refresh') is true",
}


class Compiler:
    def __init__(self, manifest: Any, config: Any, has_strict_flags: bool) -> None:
        self._manifest = manifest
        self._config = config
        self._has_strict_flags = has_strict_flags
        for node in manifest.nodes.values():  # dbt keeps a file's byte-order mark
            node.raw_code = node.raw_code.removeprefix("\ufeff")
        for macro in manifest.macros.values():
            if answer := _SWITCHES.get(macro.name):
                body = "{{ return(" + answer + ") }}"
                macro.macro_sql = "{% macro " + macro.name + "() %}" + body + "{% endmacro %}"

    @property
    def adapter(self) -> Any:
        """Each parse replaces it."""
        return get_adapter(self._config)

    def compile(
        self, unique_id: str, incremental: bool, access: Access, text: str | None
    ) -> dict[str, Any]:
        """`text` is rendered in place of a model's own."""
        extra = {
            "certify_incremental": incremental,
            "get_columns_in_relation": self.adapter.get_columns_in_relation,
        }
        try:
            if unique_id in self._manifest.unit_tests:
                return {"unit_test": access.attempt(partial(self._unit_test, unique_id, access))}
            node = self._manifest.nodes[unique_id]
            if text is not None:
                return {"sql": access.attempt(partial(self._render, node, text, extra))}
            if node.resource_type == "seed":
                seed = access.attempt(partial(self._seed, node))
                return {"seed": seed, "hooks": self._hooks(node, extra, access)}
            node = access.attempt(partial(self._node, node, extra))
            if node.contract.enforced and self._has_strict_flags:
                access.attempt(partial(self._heed_contract_warnings, node))
            return {"sql": node.compiled_code, "hooks": self._hooks(node, extra, access)}
        except Failure as failure:
            return {"failure": {"kind": failure.kind, "message": str(failure)}}

    def _node(self, node: Any, extra: dict[str, Any]) -> Any:
        # dbt compiles in place and only once, and keeps an ephemeral model for its children.
        if not node.is_ephemeral_model:
            node = deepcopy(node)
        elif node.extra_ctes_injected:
            return node
        stored_as = getattr(node.config, "store_failures_as", None)
        if stored_as not in (None, "ephemeral", "table", "view"):  # dbt finds it only in the build
            raise CompilationError(f"`{stored_as}` is not a valid `store_failures_as`.")
        if getattr(node.config, "incremental_strategy", None) == "microbatch":
            _set_batch(node, extra["certify_incremental"])
        compiler = compilation.Compiler(self._config)
        return compiler.compile_node(node, self._manifest, extra, write=False)

    def _render(self, node: Any, text: str, extra: dict[str, Any]) -> str:
        context = self._context(deepcopy(node))
        context.update(extra)
        return str(context["render"](text))

    def _context(self, node: Any) -> dict[str, Any]:
        return generate_runtime_model_context(node, self._config, self._manifest)

    def _hooks(self, node: Any, extra: dict[str, Any], access: Access) -> dict[str, Any] | None:
        if node.resource_type == "test" or node.is_ephemeral_model:
            return None
        header, pre, post = (node.config.get(k) for k in ("sql_header", "pre_hook", "post_hook"))
        if not (header or pre or post):
            return None
        context = self._context(node)
        context.update(extra)

        def rendered(hooks: list[Any], *, before: bool) -> list[dict[str, Any]]:
            # Those outside the transaction run first and last. BigQuery has none, and skips them.
            run = [hook for hook in hooks if hook.transaction or self.adapter.type() != "bigquery"]
            run.sort(key=lambda hook: hook.transaction == before)
            return [{"source": h.sql, "sql": _hook(h.sql, context, access, before)} for h in run]

        return {
            "header": {"source": header, "sql": header.strip()} if header else None,
            "pre": rendered(pre, before=True),
            "post": rendered(post, before=False),
        }

    def _seed(self, node: Any) -> dict[str, Any]:
        """The types that dbt would infer, and the cells as text, as the warehouse loads them."""
        if node.checksum.name == "path":  # how dbt marks a seed that is too large to hash
            raise ValueError(f"the seed is over the limit of {MAX_SEED_BYTES:,} bytes")
        # A kept parse names the scratch folder of an earlier run.
        node.root_path = self._config.load_dependencies()[node.package_name].project_root
        context = self._context(node)
        table = context["load_agate_table"]()
        declared = context.get("duckdb__seed_column_type", self.adapter.Column.translate_type)
        types = [
            declared(node.config.column_types[name])
            if name in node.config.column_types
            else self.adapter.convert_type(table, position)
            for position, name in enumerate(table.column_names)
        ]
        if self.adapter.type() in _LOAD_THE_FILE:
            with Path(table.original_abspath).open(encoding="utf-8-sig", newline="") as file:
                rows = list(filter(None, csv.reader(file, delimiter=node.config.delimiter)))[1:]
        else:
            rows = [list(map(_as_text, row)) for row in table.rows]
        return {"columns": list(zip(table.column_names, types, strict=True)), "rows": rows}

    def _unit_test(self, unique_id: str, access: Access) -> dict[str, Any]:
        manifest = UnitTestManifestLoader(self._manifest, self._config, {unique_id}).load()
        compiler = compilation.Compiler(self._config)
        test: Any = manifest.nodes[unique_id]
        sql = compiler.compile_node(test, manifest, {}, write=False).compiled_code
        context = generate_runtime_model_context(test, self._config, manifest)
        model = self._manifest.nodes[test.tested_node_unique_id]
        if access.knows(model) and not _may_retype(self._manifest.unit_tests[unique_id]):
            columns = self.adapter.get_columns_in_relation(model)
        else:
            empty = context["get_empty_subquery_sql"](sql)
            # A warehouse's guard adds this, where the adapter's own names for types are not SQL.
            describe = getattr(self.adapter, "get_columns_in_query", None)
            columns = (describe or self.adapter.get_column_schema_from_query)(empty)
        named = {column.name.lower(): column for column in columns}
        expected = test.config.expected_sql or f"select * from (\n{sql}\n) as actual limit 0"
        if rows := test.config.expected_rows:
            write = context["get_expected_sql"]
            by_name = [{name: column.data_type for name, column in named.items()}]
            if "column_name_to_quoted" in write.macro.macro_sql:  # which older adapters lack
                by_name.append({name: column.quoted for name, column in named.items()})
            expected = write(rows, *by_name)
        compared = [named[name.lower()].name for name in (rows[0] if rows else named)]
        return {"sql": sql, "expected_sql": expected.strip(), "columns": compared}

    def _heed_contract_warnings(self, node: Any) -> None:
        """The project's `flags` may make errors of them. The sandbox finds the other faults."""
        context = self._context(node)
        model = context["model"]
        try:
            context["get_empty_schema_sql"](model["columns"])
            if node.config.materialized in ("table", "incremental"):
                self.adapter.render_raw_columns_constraints(model["columns"])
                self.adapter.render_raw_model_constraints(model["constraints"])
        except Exception as error:
            if type(error).__name__ == "EventCompilationError":
                raise


def _may_retype(unit_test: Any) -> bool:
    """Whether its fixtures or overrides could give the model's columns other types."""
    overrides = unit_test.overrides.to_dict() if unit_test.overrides else {}
    overridden = {name for values in overrides.values() for name in values or ()}
    has_sql = any(given.format == "sql" for given in unit_test.given)
    return has_sql or bool(overridden - {"is_incremental"})


def _hook(source: str, context: dict[str, Any], access: Access, before: bool) -> str | None:
    """A post-hook gets no connection: it would see production, and not what was just built."""
    try:
        render = partial(context["render"], source)
        return str(access.attempt(render, connect=before, hook=True)).strip()
    except Failure as failure:
        if "This can happen when calling a macro that does not exist" in str(failure):
            raise
        return None


def _set_batch(node: Any, incremental: bool) -> None:
    """One batch in place of all that dbt would run: from `begin`, or else only the newest."""
    from dbt.contracts.graph.nodes import BatchContext  # dbt 1.8 has neither
    from dbt.materializations.incremental.microbatch import MicrobatchBuilder

    builder = MicrobatchBuilder(node, incremental, event_time_start=None, event_time_end=None)
    end = builder.build_end_time()
    start = builder.build_start_time(end)
    node.batch = BatchContext(builder.batch_id(start, node.config.batch_size), start, end)


def _as_text(cell: Any) -> str:
    if isinstance(cell, Decimal):
        return f"{cell.normalize():f}"
    return "" if cell is None else str(cell)
