"""`certify snapshot`"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from certification_pipeline.cli import options
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.settings import Settings

File = Annotated[Path, Option("--output", help="The metadata file to write.")]
Platforms = Annotated[
    list[str] | None,
    Option("--platform", help="Copy only this platform's tables, such as bigquery. Repeatable."),
]
Queries = Annotated[
    bool, Option("--queries/--no-queries", help="Copy recorded queries, which may hold literals.")
]


def snapshot(
    output: File = Path("datahub-snapshot.json"),
    catalog: options.CatalogSource = None,
    platforms: Platforms = None,
    queries: Queries = True,
) -> None:
    """Copy a DataHub server's catalog to a file, for checks that cannot reach the server."""
    from certification_pipeline.catalogs import is_server
    from certification_pipeline.catalogs.datahub import snapshot as copying
    from certification_pipeline.catalogs.datahub.connection import Connection
    from certification_pipeline.catalogs.datahub.records import write_records
    from certification_pipeline.catalogs.datahub.server import ServerStore

    url = Settings.load(catalog=catalog).catalog
    if not url or not is_server(url):
        raise InputError("A snapshot is made from a server. Give --catalog a DataHub URL.")
    store = ServerStore(Connection(url))
    records = copying.snapshot(store, platforms or (), queries, datetime.now(UTC))
    tables = sum(record["aspectName"] == "schemaMetadata" for record in records)
    if not tables:
        of_platforms = f" of {', '.join(platforms)}" if platforms else ""
        raise Inconclusive("catalog_empty", f"{store.info.source} has no table{of_platforms}.")
    try:
        write_records(output, records)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from error
    print(f"Wrote the schemas of {tables:,} datasets to {output}.")
