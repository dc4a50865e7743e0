"""`certify pull-request`, which the GitHub Action runs."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings


def pull_request(
    sandbox: Annotated[bool, Option("--sandbox", help="Also rehearse the sandbox.")] = False,
    sql: Annotated[
        list[str] | None, Option(metavar="PATH", help="Plain SQL in the repository. Repeatable.")
    ] = None,
    dialect: Annotated[str | None, Option(envvar="CERTIFY_DIALECT", help="For --sql.")] = None,
    default_database: Annotated[
        str | None, Option(envvar="CERTIFY_DEFAULT_DATABASE", help="For --sql.")
    ] = None,
    default_schema: Annotated[
        str | None, Option(envvar="CERTIFY_DEFAULT_SCHEMA", help="For --sql.")
    ] = None,
    comment: Annotated[bool, Option(help="Keep a comment on the pull request.")] = True,
    sarif: Annotated[Path | None, Option(help="Write the findings to this SARIF file.")] = None,
    project_dir: options.ProjectDir = None,
    profiles_dir: options.ProfilesDir = None,
    target: options.TargetName = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
    catalog: options.CatalogSource = None,
    dbt_executable: options.DbtExecutable = None,
) -> None:
    """On GitHub Actions, check a pull request by its base branch's policy and report on it."""
    settings = Settings.from_options(locals())
    from certification_pipeline.cli.output import write
    from certification_pipeline.pull_request.action import act
    from certification_pipeline.pull_request.review import Scope
    from certification_pipeline.render.sarif import log

    scope = Scope(sandbox, sql or (), dialect, default_database, default_schema)
    outcome = act(settings, scope, comment, lambda line: write(f"{line}\n", None))
    if isinstance(outcome, int):
        raise Exit(outcome)
    if sarif:
        write(log(outcome), sarif)
    raise Exit(outcome.exit_code)
