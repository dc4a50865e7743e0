"""Sample rows are users' data, so they stay out of the chain, which keeps only their digest."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, select

from certification_pipeline.ledger.chain import digest
from certification_pipeline.ledger.tables import samples, upsert

KEPT_FOR = timedelta(days=30)


def take_out(connection: Connection, result: dict[str, Any], now: datetime) -> None:
    """Move the rows from this dumped result to the samples' table."""
    for sample in _samples_in(result):
        if rows := sample.pop("rows", None):
            kept = {"digest": sample["digest"], "rows": json.dumps(rows)}
            upsert(connection, samples, kept | {"expires_at": now + KEPT_FOR})


def put_back(connection: Connection, result: dict[str, Any], now: datetime) -> None:
    for sample in _samples_in(result):
        sample["rows"] = find(connection, sample["digest"], now)


def keep_quoted(connection: Connection, quotes: list[Any], sampled_at: datetime) -> str:
    """Returns the quotes' digest. Quoting the same rows again does not keep them for longer."""
    text = json.dumps(quotes)
    name = digest(text)
    if not connection.scalar(select(samples.c.digest).where(samples.c.digest == name)):
        upsert(
            connection, samples, {"digest": name, "rows": text, "expires_at": sampled_at + KEPT_FOR}
        )
    return name


def find(connection: Connection, name: str, now: datetime) -> list[Any]:
    """Nothing once they have expired."""
    kept = (samples.c.digest == name) & (samples.c.expires_at > now)
    return list(json.loads(connection.scalar(select(samples.c.rows).where(kept)) or "[]"))


def purge(connection: Connection, now: datetime) -> None:
    connection.execute(samples.delete().where(samples.c.expires_at <= now))


def _samples_in(value: Any) -> Iterator[dict[str, Any]]:
    """Found by shape, so that a sample in a new place of the report cannot slip into the chain."""
    if isinstance(value, dict) and {"digest", "columns"} <= value.keys():
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _samples_in(inner)
