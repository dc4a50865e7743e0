"""The commands that get a team started: `demo`, `init`, `fix`, `doctor` and `snapshot`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.cli.output import progress, say, show
from certification_pipeline.settings import Settings


@options.shared(but=options.EVERY)
def demo(
    _: Settings,
    context: Context,
    folder: Annotated[Path, Option("--dir", help="Where the demo goes.")] = Path("certify-demo"),
    ui: Annotated[bool, Option("--ui", help="Then start Dagster on it.")] = False,
    port: Annotated[int, Option(min=1, max=65535, help="Dagster's port.")] = 3000,
) -> None:
    """Certify a sample project, then break it. Needs no credentials."""
    from certification_pipeline.demo.folder import DemoFolder, forget_real_settings
    from certification_pipeline.demo.story import Story
    from certification_pipeline.demo.ui import serve

    forget_real_settings()
    laid_out = DemoFolder(folder.expanduser().resolve())
    if not (ui and laid_out.is_fresh):
        certify = context.find_root().command
        Story(laid_out, lambda words: certify.main(words, standalone_mode=False) or 0).tell()
    if ui:
        print(f"\nDagster is starting at http://127.0.0.1:{port}/assets. Ctrl-C stops it.")
        serve(laid_out, port)


@options.shared("project_dir", "profiles_dir", "dbt_executable", runs_dbt=True)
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

    progress("Reading the project")
    say(initialise(replace(settings, target=target or settings.target), manifest))


@options.shared(but={"repo"}, runs_dbt=True)
def fix(
    settings: Settings,
    models: options.Models = None,
    owner: Annotated[
        str | None, Option(metavar="EMAIL", help="The owner of the models that have none.")
    ] = None,
    accept: Annotated[bool, Option("--accept", help="Write what it proposes, too.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the edits, and write none.")] = False,
    format: options.PageFormat = "text",
    output: options.Output = None,
) -> None:
    """Write the columns, types, contracts and grains that can be known, and list what is left."""
    from certification_pipeline.pipeline.fix import FixRequest, fix
    from certification_pipeline.render.fix import html, markdown, text

    fixes = fix(settings, FixRequest(models or (), owner, accept, dry_run), progress)
    show(fixes, format, output, text=text, markdown=markdown, html=html)
    raise Exit(fixes.exit_code)


@options.shared(but={"repo"}, runs_dbt=True)
def doctor(
    settings: Settings,
    format: options.PlainFormat = "text",
) -> None:
    """Test git, dbt, the warehouse, the catalog, the ledger and the agent's key."""
    from certification_pipeline.adoption.doctor import Checks, check_setup

    made = []
    for check in check_setup(settings):
        made.append(check)
        if format == "text":
            say(check.lines())
    checks = Checks(checks=tuple(made))
    if format == "json":
        show(checks, format, None)
    raise Exit(checks.exit_code)


File = Annotated[Path, Option("--output", help="The metadata file to write.")]
Platforms = Annotated[
    list[str] | None,
    Option("--platform", help="Copy only this platform's tables, such as bigquery. Repeatable."),
]
Queries = Annotated[
    bool, Option("--queries/--no-queries", help="Copy recorded queries, without their literals.")
]


@options.shared("project_dir", "policy", "catalog")
def snapshot(
    settings: Settings,
    output: File = Path("datahub-snapshot.json"),
    platforms: Platforms = None,
    queries: Queries = True,
) -> None:
    """Copy a DataHub server's catalog to a file, for checks that cannot reach the server."""
    from certification_pipeline.catalogs.opening import write_snapshot
    from certification_pipeline.pipeline.selection import policy_of

    policy = policy_of(settings).datahub
    tables = write_snapshot(settings.catalog, policy, output, platforms or (), queries)
    print(f"Wrote the schemas of {tables:,} datasets to {output}.")
