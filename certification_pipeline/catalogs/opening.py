"""From what `--catalog` says to a catalog."""

from pathlib import Path
from typing import Any

import msgspec

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.catalogs.datahub.catalog import DataHubCatalog
from certification_pipeline.catalogs.datahub.file import FileStore
from certification_pipeline.catalogs.dbt_file import DbtCatalog
from certification_pipeline.errors import InputError
from certification_pipeline.policy.datahub import DataHubPolicy

MAX_FILE_BYTES = 1_000_000_000


def is_server(source: str) -> bool:
    return source.strip().lower().startswith(("http://", "https://"))


def open_catalog(source: str, platform: str, policy: DataHubPolicy) -> Catalog:
    """A file is read now, and told apart by its content. A server is not contacted until asked."""
    if is_server(source):
        from certification_pipeline.catalogs.datahub.connection import Connection
        from certification_pipeline.catalogs.datahub.server import ServerStore

        return DataHubCatalog(ServerStore(Connection(source)), platform, policy)
    content = read_json(source)
    if isinstance(content, list):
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
