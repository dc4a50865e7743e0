"""`certify check`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings


class FreeGate(StrEnum):
    static = "static"
    catalog = "catalog"
    traceability = "traceability"


def check(
    models: options.Models = None,
    manifest: Annotated[
        Path | None,
        typer.Option(
            envvar="CERTIFY_MANIFEST", help="Read this compiled manifest, and run no dbt."
        ),
    ] = None,
    changed_since: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Only models changed since REF. Adds traceability."),
    ] = None,
    gate: Annotated[list[FreeGate] | None, typer.Option(help="Only this gate. Repeatable.")] = None,
    format: options.ReportFormat = options.Format.text,
    output: options.Output = None,
    show_all: options.ShowAll = False,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    target: options.TargetName = None,
    policy: options.PolicyFile = None,
    state_dir: options.StateDir = None,
    catalog: options.CatalogSource = None,
    dbt_executable: options.DbtExecutable = None,
) -> None:
    """Run the static and catalog gates. Needs no warehouse, and records nothing."""
    settings = Settings.from_options(locals())
    from certification_pipeline.cli.output import emit, progress
    from certification_pipeline.pipeline.checking import CheckRequest, check
    from certification_pipeline.report import GATES

    gates = [name for name in GATES if name in (gate or ())]
    report = check(settings, CheckRequest(models or (), gates, manifest, changed_since), progress)
    emit(report, format, output, show_all, settings.project_dir)
    raise typer.Exit(report.exit_code)
