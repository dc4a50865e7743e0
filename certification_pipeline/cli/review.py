"""The commands that review a change: `diff` for its figures, and `mutate` for its tests."""

from typing import Annotated

from typer import Argument, Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.cli.output import progress, show
from certification_pipeline.settings import Settings


@options.shared(but={"repo"}, runs_dbt=True)
def diff(
    settings: Settings,
    base: Annotated[
        str, Option(metavar="REF", help="Compare with the commit at which HEAD left this branch.")
    ],
    models: Annotated[
        list[str] | None,
        Argument(
            metavar="[MODEL]...",
            help="Names, or dbt's selectors. Default: those under applies_to that the change can"
            " reach.",
        ),
    ] = None,
    expect_same: Annotated[
        bool, Option("--expect-same", help="Exit with 1 if anything differs. Proves a refactor.")
    ] = False,
    format: options.PageFormat = "text",
    output: options.Output = None,
) -> None:
    """Show which figures the working tree changes, and by how much. Records nothing."""
    from certification_pipeline.pipeline.diff import diff
    from certification_pipeline.render.diff import html, markdown, terminal

    found = diff(settings, base, models or (), progress)
    show(found, format, output, text=terminal.text, markdown=markdown.page, html=html.page)
    raise Exit(found.exit_code(expect_same))


@options.shared(runs_dbt=True)
def mutate(
    settings: Settings,
    models: options.Models = None,
    changed_since: Annotated[
        str | None,
        Option(metavar="REF", help="Mutate only the lines changed since HEAD left this branch."),
    ] = None,
    fail_under: Annotated[
        float | None, options.fail_under("Exit with 1 if a score is below this, such as 0.9.")
    ] = None,
    max_mutants: Annotated[int, Option(min=1, help="The most that are tried in one model.")] = 100,
    format: options.PageFormat = "text",
    output: options.Output = None,
) -> None:
    """Plant small mistakes in each model, and count those that its tests notice."""
    from certification_pipeline.pipeline.mutate import MutateRequest, mutate
    from certification_pipeline.render.mutation import html, markdown, text

    found = mutate(settings, MutateRequest(models or (), changed_since, max_mutants), progress)
    show(found, format, output, text=text, markdown=markdown, html=html)
    for model in found.under(fail_under):
        progress(f"{model.name} scores below {fail_under}.")
    raise Exit(found.exit_code(fail_under))
