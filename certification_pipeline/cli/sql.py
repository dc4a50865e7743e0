"""`certify sql`."""

from typing import Annotated

import typer

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings


def sql(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="SQL files or folders.")],
    dialect: Annotated[
        str,
        typer.Option(envvar="CERTIFY_DIALECT", help="bigquery, snowflake, postgres or duckdb."),
    ],
    default_database: Annotated[
        str | None,
        typer.Option(envvar="CERTIFY_DEFAULT_DATABASE", help="For tables named without one."),
    ] = None,
    default_schema: Annotated[
        str | None,
        typer.Option(envvar="CERTIFY_DEFAULT_SCHEMA", help="For tables named without one."),
    ] = None,
    publish: Annotated[
        bool, typer.Option("--publish", help="Record the outcome on each dataset in the catalog.")
    ] = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="Propose a verified patch for each failure. Applies none.")
    ] = False,
    format: options.ReportFormat = options.Format.text,
    output: options.Output = None,
    show_all: options.ShowAll = False,
    policy: options.PolicyFile = None,
    state_dir: options.StateDir = None,
    catalog: options.CatalogSource = None,
) -> None:
    """Run the catalog gate on plain SQL files."""
    settings = Settings.from_options(locals())
    from certification_pipeline.cli.output import emit, progress
    from certification_pipeline.pipeline.plain_sql import check_files, open_checker

    checker = open_checker(settings, dialect, default_database, default_schema)
    checked = check_files(checker, paths)
    exit_code = checked.report.exit_code
    if publish:
        from certification_pipeline.publish import publish_sql

        delivery = publish_sql(settings, checked.outcomes)
        progress("\n".join(delivery.lines()))
        exit_code = exit_code or (0 if delivery.complete else 3)
    report = checked.report
    if fix:
        from certification_pipeline.pipeline.fixing import propose_fixes

        report = propose_fixes(settings, checker, report)
    emit(report, format, output, show_all)
    raise typer.Exit(exit_code)
