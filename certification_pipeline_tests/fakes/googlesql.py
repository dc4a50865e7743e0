"""Google's own parser and analyser, as a judge of the SQL that the tests send to BigQuery.

Tables are given as `{"project.dataset.table": {"column": "TYPE"}}`.
"""

import ctypes
import os
import re
import threading
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from unittest import mock

import wasmtime
from filelock import FileLock
from google._upb._message import SetAllowOversizeProtos
from google.protobuf.empty_pb2 import Empty
from zetasql.core import wasm_client
from zetasql.core.exceptions import ServerError
from zetasql.wasi import get_wasm_path
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.proto import options_pb2, simple_catalog_pb2
from zetasql.wasi._pb2.zetasql.public import options_pb2 as public_options
from zetasql.wasi._pb2.zetasql.public import type_pb2

PSEUDO_COLUMNS = {"_PARTITIONTIME", "_PARTITIONDATE"}
_SYSTEM_VARIABLES = {"script.bytes_billed": "INT64", "error.message": "STRING"}
_TYPE_NAMES = {"DOUBLE": "FLOAT64"}
_MOST_CATALOGS = 200
_CATALOGS = {}
"""The ids of those that the analyser holds, by their definition."""
_ONE_AT_A_TIME = threading.RLock()


class Rejected(Exception):
    """The parser's or the analyser's message."""


@dataclass(frozen=True)
class Analysis:
    kind: str
    """Such as `query`, `create_table_as_select` or `create_function`."""
    columns: list[tuple[str, str]]
    """The output's names and types."""
    reads: dict[str, set[str]]
    """The columns that are read of each table."""
    resolved: object = field(repr=False)


@dataclass(frozen=True)
class Statement:
    kind: str
    """Such as `query`, `if`, `begin_end_block` or `variable_declaration`."""
    text: str
    node: object = field(repr=False)
    script: bytes = field(repr=False)

    def text_of(self, node):
        where = _location(node)
        return self.script[where.start : where.end].decode()

    def statements_in(self, statement_list):
        return _statements(statement_list, self.script)


@cache
def parse_script(sql):
    """The script's outermost statements."""
    request = service.ParseRequest(options=_language(), allow_script=True)
    request.sql_statement = sql
    parsed = _call("Parse", request, service.ParseResponse)
    return _statements(parsed.parsed_script.statement_list_node, sql.encode())


def analyse(sql, tables, *, variables=None, functions=()):
    """Resolve one statement's names and types. `functions` are analyses of CREATE FUNCTION."""
    catalog = _catalog(tables, variables or {}, functions)
    with _ONE_AT_A_TIME:
        return _analyse(sql, catalog.SerializeToString(deterministic=True))


@cache
def _analyse(sql, catalog):
    """It takes 40 ms for each thousand characters, and tests repeat many."""
    request = service.AnalyzeRequest(sql_statement=sql, registered_catalog_id=_registered(catalog))
    request.options.language_options.CopyFrom(_language())
    request.options.prune_unused_columns = True
    request.options.error_message_mode = public_options.ERROR_MESSAGE_ONE_LINE
    for name, type_name in _SYSTEM_VARIABLES.items():
        request.options.system_variables.add(name_path=name.split("."), type=_type(type_name))
    kind, node = _concrete(_call("Analyze", request, service.AnalyzeResponse).resolved_statement)
    outputs = _inherited(node, "output_column_list") or ()
    reads = {}
    for scan in _descendants(node, "ResolvedTableScanProto"):
        reads.setdefault(scan.table.name, set()).update(c.name for c in scan.parent.column_list)
    return Analysis(
        kind.removeprefix("resolved_").removesuffix("_stmt_node"),
        [(output.name, _type_name(output.column.type)) for output in outputs],
        reads,
        node,
    )


def type_named(name):
    """The type in the analyser's own spelling."""
    return _type_name(_type(name))


@cache
def _client():
    SetAllowOversizeProtos(True)  # or no tree may be over 100 deep, which few subqueries reach

    def cached_config():  # compiling the module takes most of a minute, and loading it a second
        config = wasmtime.Config()
        config.cache = True
        return config

    one_worker_compiles = FileLock(Path(os.environ["TESTS_HOME"], "googlesql.lock"))
    with one_worker_compiles, mock.patch.object(wasm_client, "Config", cached_config):
        client = wasm_client.WasmClient(get_wasm_path())
    # The package copies requests and answers a byte at a time.
    start = ctypes.addressof(client.memory.data_ptr().contents)  # shared memory never moves
    client.write_bytes = lambda at, data: ctypes.memmove(start + at % 2**32, data, len(data))
    client.read_bytes = lambda at, size: ctypes.string_at(start + at % 2**32, size)
    return client


def _registered(catalog):
    """Filling a catalog with the built-in functions takes longer than most analyses."""
    if catalog not in _CATALOGS:
        if len(_CATALOGS) == _MOST_CATALOGS:
            oldest = service.UnregisterRequest(registered_id=_CATALOGS.pop(next(iter(_CATALOGS))))
            _call("UnregisterCatalog", oldest, Empty)
        request = service.RegisterCatalogRequest()
        request.simple_catalog.ParseFromString(catalog)
        registered = _call("RegisterCatalog", request, service.RegisterResponse)
        _CATALOGS[catalog] = registered.registered_id
    return _CATALOGS[catalog]


def _call(method, request, response_type):
    with _ONE_AT_A_TIME:
        try:
            return _client().call_grpc_func(f"ZetaSqlLocalService_{method}", request, response_type)
        except ServerError as error:
            raise Rejected(re.sub(r" \[at (\d+:\d+)\]", r" at [\1]", error.message)) from None


@cache
def _language():
    request = service.LanguageOptionsRequest(maximum_features=True)
    options = _call("GetLanguageOptions", request, options_pb2.LanguageOptionsProto)
    options.product_mode = public_options.PRODUCT_EXTERNAL
    options.reserved_keywords[:] = ["QUALIFY"]
    options.ClearField("supported_statement_kinds")  # none listed means all
    return options


@cache
def _type(name):
    request = service.AnalyzeRequest(sql_statement=f"SELECT CAST(NULL AS {name})")
    request.options.language_options.CopyFrom(_language())
    request.simple_catalog.name = "types"
    _add_aliases(request.simple_catalog)
    _, query = _concrete(_call("Analyze", request, service.AnalyzeResponse).resolved_statement)
    return query.output_column_list[0].column.type


def _type_name(proto):
    kind = type_pb2.TypeKind.Name(proto.type_kind).removeprefix("TYPE_")
    if kind == "ARRAY":
        return f"ARRAY<{_type_name(proto.array_type.element_type)}>"
    if kind == "STRUCT":
        fields = (
            f"`{f.field_name or f'_field_{position}'}` {_type_name(f.field_type)}"
            for position, f in enumerate(proto.struct_type.field, 1)
        )
        return f"STRUCT<{', '.join(fields)}>"
    return _TYPE_NAMES.get(kind, kind)


def _catalog(tables, variables, functions):
    root = simple_catalog_pb2.SimpleCatalogProto(name="root")
    root.builtin_function_options.language_options.CopyFrom(_language())
    _add_aliases(root)
    for name, columns in tables.items():
        *folders, last = name.split(".")
        _add_table(root, name, name, columns)  # as `project.dataset.table`
        if folders:  # as `project`.`dataset`.`table`
            _add_table(_folder(root, folders), last, name, columns)
    for name, type_name in variables.items():
        root.constant.add(name_path=[name], type=_type(type_name)).value.SetInParent()
    for function in functions:
        root.custom_function.add(
            name_path=_inherited(function.resolved, "name_path"),
            group="temporary",
            mode="SCALAR",
            signature=[function.resolved.signature],
        )
    return root


def _add_aliases(catalog):
    """BigQuery's other names for INT64, which the analyser alone does not know."""
    for alias in ("INT", "SMALLINT", "INTEGER", "BIGINT", "TINYINT", "BYTEINT"):
        catalog.named_type.add(name=alias).type.type_kind = type_pb2.TYPE_INT64


def _folder(catalog, path):
    for name in path:
        known = [child for child in catalog.catalog if child.name == name]
        catalog = known[0] if known else catalog.catalog.add(name=name)
    return catalog


def _add_table(catalog, name_in_catalog, name, columns):
    table = catalog.table.add(name=name, name_in_catalog=name_in_catalog)
    for column, type_name in columns.items():
        table.column.add(
            name=column, type=_type(type_name), is_pseudo_column=column in PSEUDO_COLUMNS
        )


def _statements(statement_list, script):
    found = []
    for wrapped in statement_list.statement_list:
        kind, node = _concrete(wrapped)
        kind = kind.removeprefix("ast_").removesuffix("_node").removesuffix("_statement")
        where = _location(node)
        found.append(Statement(kind, script[where.start : where.end].decode(), node, script))
    return tuple(found)


def _concrete(node):
    """The protos wrap each node in one choice for every abstract class above it."""
    kind = ""
    while node.DESCRIPTOR.name.startswith("Any"):
        kind = node.WhichOneof("node")
        node = getattr(node, kind)
    return kind, node


def _inherited(node, name):
    while not hasattr(node, name):
        if not hasattr(node, "parent"):
            return None
        node = node.parent
    return getattr(node, name)


def _location(node):
    return _inherited(_concrete(node)[1], "parse_location_range")


def _descendants(node, message_name):
    pending = [node]
    while pending:
        node = pending.pop()
        if node.DESCRIPTOR.name == message_name:
            yield node
        for descriptor, value in node.ListFields():
            if descriptor.message_type and "Resolved" in descriptor.message_type.name:
                pending.extend(value if descriptor.is_repeated else [value])
