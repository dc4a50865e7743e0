"""The command that measures a model's tests: `mutate`."""

from typing import Annotated

from typer import Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.cli.figures import Format
from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings


@options.shared()
def mutate(
    settings: Settings,
    models: options.Models = None,
    changed_since: Annotated[
        str | None,
        Option(metavar="REF", help="Mutate only the lines changed since HEAD left this branch."),
    ] = None,
    fail_under: Annotated[
        float | None,
        Option(metavar="SHARE", help="Exit with 1 if a score is below this, such as 0.9."),
    ] = None,
    max_mutants: Annotated[int, Option(min=1, help="The most that are tried in one model.")] = 100,
    format: Annotated[Format, Option(help="The report's form.")] = Format.text,
    output: options.Output = None,
) -> None:
    """Plant small mistakes in each model, and count those that its tests notice."""
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.pipeline.mutate import MutateRequest, mutate
    from certification_pipeline.render import mutation

    if not 0 <= (fail_under or 0) <= 1:
        raise InputError("--fail-under is a share from 0 to 1, such as 0.9.")
    found = mutate(settings, MutateRequest(models or (), changed_since, max_mutants), progress)
    forms = {
        Format.text: mutation.text,
        Format.markdown: mutation.markdown,
        Format.html: mutation.html,
        Format.json: mutation.json,
    }
    write(forms[format](found), output)
    for model in found.under(fail_under):
        progress(f"{model.name} scores below {fail_under}.")
    raise Exit(found.exit_code(fail_under))
