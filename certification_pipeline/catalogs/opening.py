"""From what `--catalog` says to a catalog."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.catalogs.dbt_file import DbtCatalog
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.reasons import Reason

MAX_FILE_BYTES = 1_000_000_000


def is_server(source: str) -> bool:
    return source.strip().lower().startswith(("http://", "https://"))


def open_catalog(source: str, platform: str, policy: DataHubPolicy) -> Catalog:
    """A file is read now, and told apart by its content. A server is not contacted until asked."""
    if is_server(source):
        from certification_pipeline.catalogs.datahub.catalog import DataHubCatalog
        from certification_pipeline.catalogs.datahub.connection import Connection
        from certification_pipeline.catalogs.datahub.server import ServerStore

        store = ServerStore(Connection(source, policy.timeout_seconds))
        return DataHubCatalog(store, platform, policy)
    content = read_json(source)
    if isinstance(content, list):
        from certification_pipeline.catalogs.datahub.catalog import DataHubCatalog
        from certification_pipeline.catalogs.datahub.file import FileStore

        return DataHubCatalog(FileStore(source, content), platform, policy)
    if isinstance(content, dict) and "nodes" in content and "macros" not in content:
        return DbtCatalog(source, content, platform)
    raise InputError(
        f"The catalog {source} is neither a DataHub metadata file nor the catalog.json that "
        "`dbt docs generate` writes."
    )


def read_json(source: str) -> Any:
    path = Path.home() / source[2:] if source.startswith("~/") else Path(source)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"The catalog {path} is over the limit of {MAX_FILE_BYTES:,} bytes.")
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read the catalog {path}: {error.strerror}. "
            "Give a file, or a DataHub URL that starts with http:// or https://."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The catalog {path} is not JSON in UTF-8: {error}") from error


def write_snapshot(
    url: str | None, policy: DataHubPolicy, path: Path, platforms: Sequence[str], queries: bool
) -> int:
    """Copies a server's catalog to a metadata file. Returns how many tables it has."""
    from certification_pipeline.catalogs.datahub.connection import Connection
    from certification_pipeline.catalogs.datahub.records import write_records
    from certification_pipeline.catalogs.datahub.server import ServerStore
    from certification_pipeline.catalogs.datahub.snapshot import snapshot

    if not url or not is_server(url):
        raise InputError("A snapshot is made from a server. Give --catalog a DataHub URL.")
    store = ServerStore(Connection(url, policy.timeout_seconds))
    records = snapshot(store, platforms, queries, datetime.now(UTC))
    tables = [record["aspectName"] for record in records].count("schemaMetadata")
    if not tables:
        of_platforms = f" of {', '.join(platforms)}" if platforms else ""
        raise Inconclusive(Reason.CATALOG_EMPTY, f"{store.info.source} has no table{of_platforms}.")
    try:
        write_records(path, records)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return tables
