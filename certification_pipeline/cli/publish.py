"""`certify publish`"""

from typer import Exit

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings


def publish(
    models: options.Models = None,
    catalog: options.CatalogSource = None,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
    dbt_executable: options.DbtExecutable = None,
) -> None:
    """Make DataHub agree with the ledger, and send the notifications that are due."""
    from certification_pipeline import heads
    from certification_pipeline import publish as publishing
    from certification_pipeline.cli.output import progress
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.selection import known_models, select

    settings = Settings.from_options(locals())
    publishing.require_destination(settings)
    with Ledger(settings.ledger_url(), create=False) as book:
        if unseen := heads.observe(settings, book):
            progress(unseen)
        subjects = [s.subject for s in select(known_models(book), models)] if models else None
        delivery = publishing.publish(book, settings, subjects)
    print(*delivery.lines(), sep="\n")
    raise Exit(0 if delivery.complete else 3)
