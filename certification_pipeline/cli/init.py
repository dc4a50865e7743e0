"""`certify init`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings


def init(
    manifest: Annotated[
        Path | None, Option(help="Read this compiled manifest, and run no dbt.")
    ] = None,
    target: Annotated[
        str | None, Option(help="The production target. Default: the one named like `prod`.")
    ] = None,
    project_dir: options.ProjectDir = None,
    profiles_dir: options.ProfilesDir = None,
    dbt_executable: options.DbtExecutable = None,
) -> None:
    """Write a first policy, and show which models are nearest to a certificate."""
    settings = Settings.from_options(locals())
    from certification_pipeline.adoption.initialising import initialise
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.render.ledger_text import lines

    progress("Reading the project")
    for line in initialise(settings, manifest):
        write(lines([line]), None)
