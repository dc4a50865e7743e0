"""Schemas and rows as the REST API spells them."""

import base64
import json
from datetime import UTC, datetime, timedelta
from functools import cache

from sqlglot import exp

_LEGACY_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def schema(columns):
    return {"fields": [_field(name, _parsed(type_name)) for name, type_name in columns]}


def rows(values, fields, *, int64_timestamps):
    return [_record(row, fields, int64_timestamps) for row in values]


@cache
def _parsed(type_name):
    return exp.DataType.build(type_name, dialect="bigquery")


def _field(name, data_type):
    if data_type.is_type("array"):
        return _field(name, data_type.expressions[0]) | {"mode": "REPEATED"}
    field = {"name": name, "mode": "NULLABLE"}
    if data_type.is_type("struct"):
        children = [_field(child.name, child.kind) for child in data_type.expressions]
        return field | {"type": "RECORD", "fields": children}
    type_name = data_type.sql("bigquery").partition("(")[0]
    return field | {"type": _LEGACY_NAMES.get(type_name, type_name)}


def _record(values, fields, micros):
    pairs = zip(values, fields, strict=True)
    return {"f": [{"v": _value(value, field, micros)} for value, field in pairs]}


def _value(value, field, micros):
    if field["mode"] == "REPEATED":
        element = field | {"mode": "NULLABLE"}
        return [{"v": _value(item, element, micros)} for item in value or ()]
    if value is None:
        return None
    match field["type"]:
        case "RECORD":
            items = value.values() if isinstance(value, dict) else value
            return _record(items, field["fields"], micros)
        case "BOOLEAN":
            return json.dumps(value)
        case "BYTES":
            return base64.b64encode(value).decode()
        case "TIMESTAMP":
            since = value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH
            return str(since // timedelta(microseconds=1) if micros else since.total_seconds())
        case "DATETIME" | "TIME":
            return value.isoformat()
        case "DATE":
            return value.isoformat()[:10]
        case "INTEGER":
            return str(int(value))
        case "NUMERIC" | "BIGNUMERIC":
            text = f"{value:.9f}" if isinstance(value, float) else format(value, "f")
            return text.rstrip("0").rstrip(".") if "." in text else text
    return str(value)
