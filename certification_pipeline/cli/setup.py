"""The commands that get a team started: `demo`, `init`, `doctor` and `snapshot`."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.reasons import Reason
from certification_pipeline.settings import Settings


def demo(
    folder: Annotated[Path, Option("--dir", help="Where the demo goes.")] = Path("certify-demo"),
    ui: Annotated[bool, Option("--ui", help="Then start Dagster on it.")] = False,
    port: Annotated[int, Option(min=1, max=65535, help="Dagster's port.")] = 3000,
) -> None:
    """Certify a sample project, then break it. Needs no credentials."""
    from certification_pipeline.demo import story
    from certification_pipeline.demo.folder import DemoFolder, forget_real_settings
    from certification_pipeline.demo.ui import serve

    forget_real_settings()
    say = partial(print, flush=True)
    laid_out = DemoFolder(folder.expanduser().resolve())
    if not (ui and laid_out.is_fresh):
        story.tell(laid_out, say)
    if ui:
        say(f"\nDagster is starting at http://127.0.0.1:{port}/assets. Ctrl-C stops it.")
        serve(laid_out, port)


@options.shared("project_dir", "profiles_dir", "dbt_executable")
def init(
    settings: Settings,
    manifest: Annotated[
        Path | None, Option(help="Read this compiled manifest, and run no dbt.")
    ] = None,
    target: Annotated[
        str | None, Option(help="The production target. Default: the one named like `prod`.")
    ] = None,
) -> None:
    """Write a first policy, and show which models are nearest to a certificate."""
    from certification_pipeline.adoption.init import initialise
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.render.ledger_text import lines

    progress("Reading the project")
    for line in initialise(replace(settings, target=target or settings.target), manifest):
        write(lines([line]), None)


@options.shared(but={"repo"})
def doctor(
    settings: Settings,
    format: options.AnswerFormat = options.PlainFormat.text,
) -> None:
    """Test git, dbt, the warehouse, the catalog, the ledger and the agent's key."""
    from certification_pipeline.adoption.doctor import Examination, examine
    from certification_pipeline.cli.output import write
    from certification_pipeline.render.ledger_text import lines

    _ = settings.project_home  # outside a project, one message says more than seven failures
    checks = []
    for each in examine(settings):
        checks.append(each)
        if format == options.PlainFormat.text:
            remedy = [f"{'':<20}{each.remedy}"] if each.remedy else []
            write(lines([f"{each.status:<9}{each.check:<11}{each.detail}", *remedy]), None)
    if format == options.PlainFormat.json:
        write(Examination(checks=tuple(checks)).model_dump_json(indent=2) + "\n", None)
    raise Exit(1 if any(each.status == "failed" for each in checks) else 0)


File = Annotated[Path, Option("--output", help="The metadata file to write.")]
Platforms = Annotated[
    list[str] | None,
    Option("--platform", help="Copy only this platform's tables, such as bigquery. Repeatable."),
]
Queries = Annotated[
    bool, Option("--queries/--no-queries", help="Copy recorded queries, which may hold literals.")
]


@options.shared("catalog")
def snapshot(
    settings: Settings,
    output: File = Path("datahub-snapshot.json"),
    platforms: Platforms = None,
    queries: Queries = True,
) -> None:
    """Copy a DataHub server's catalog to a file, for checks that cannot reach the server."""
    from certification_pipeline.catalogs import is_server
    from certification_pipeline.catalogs.datahub import snapshot as copying
    from certification_pipeline.catalogs.datahub.connection import Connection
    from certification_pipeline.catalogs.datahub.records import write_records
    from certification_pipeline.catalogs.datahub.server import ServerStore

    url = settings.catalog
    if not url or not is_server(url):
        raise InputError("A snapshot is made from a server. Give --catalog a DataHub URL.")
    store = ServerStore(Connection(url))
    records = copying.snapshot(store, platforms or (), queries, datetime.now(UTC))
    tables = sum(record["aspectName"] == "schemaMetadata" for record in records)
    if not tables:
        of_platforms = f" of {', '.join(platforms)}" if platforms else ""
        raise Inconclusive(Reason.CATALOG_EMPTY, f"{store.info.source} has no table{of_platforms}.")
    try:
        write_records(output, records)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from error
    print(f"Wrote the schemas of {tables:,} datasets to {output}.")
