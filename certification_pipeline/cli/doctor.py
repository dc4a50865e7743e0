"""`certify doctor`."""

from typer import Exit

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings


def doctor(
    format: options.AnswerFormat = options.PlainFormat.text,
    project_dir: options.ProjectDir = None,
    profiles_dir: options.ProfilesDir = None,
    target: options.TargetName = None,
    policy: options.PolicyFile = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
    catalog: options.CatalogSource = None,
    dbt_executable: options.DbtExecutable = None,
) -> None:
    """Test git, dbt, the warehouse, the catalog, the ledger and the agent's key."""
    settings = Settings.from_options(locals())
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
