"""Writing metadata files."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from certification_pipeline.catalogs.datahub.store import Aspects
from certification_pipeline.catalogs.datahub.urns import kind_of

NO_AUDIT = {"time": 0, "actor": "urn:li:corpuser:unknown"}
"""For the audit stamps that DataHub requires."""


def upsert_records(entities: Mapping[str, Aspects], observed: datetime) -> list[dict[str, Any]]:
    """Sorted, so that two files of the same catalog are easy to compare."""
    return [
        {
            "entityType": kind_of(urn),
            "entityUrn": urn,
            "changeType": "UPSERT",
            "aspectName": name,
            "aspect": {"json": entities[urn][name]},
            "systemMetadata": {"lastObserved": round(observed.timestamp() * 1000)},
        }
        for urn in sorted(entities)
        for name in sorted(entities[urn])
    ]


def query_entity(sql: str, datasets: Iterable[str]) -> tuple[str, Aspects]:
    return f"urn:li:query:{sha256(sql.encode()).hexdigest()}", {
        "queryProperties": {
            "statement": {"value": sql, "language": "SQL"},
            "source": "SYSTEM",
            "created": NO_AUDIT,
            "lastModified": NO_AUDIT,
        },
        "querySubjects": {"subjects": [{"entity": urn} for urn in sorted(datasets)]},
    }


def write_records(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    """One record a line. A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.parent / f".{path.name}.{os.getpid()}"
    try:
        draft.write_text("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n", "utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
