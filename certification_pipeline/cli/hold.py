"""`certify hold` and `certify release`"""

from typing import Annotated

from typer import Option, echo

from certification_pipeline.cli import options
from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

Reason = Annotated[str, Option("--reason", help="Why. It stays on the record, with your name.")]


def hold(
    model: options.OneModel,
    reason: Reason,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
) -> None:
    """Withdraw a model's label until someone releases it, whatever its runs say."""
    from certification_pipeline.cli.known_model import known_model
    from certification_pipeline.identity import current_user
    from certification_pipeline.ledger import Ledger

    settings = Settings.from_options(locals())
    user = current_user()
    with Ledger(settings.ledger_url()) as book:
        state = known_model(settings, book, model)
        book.hold(state.subject, user, reason)
    echo(f"{user} put {state.name} on hold. It has no label until `certify release {state.name}`.")


def release(
    model: options.OneModel,
    reason: Reason,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
) -> None:
    """End a hold. The label returns only if the model's runs still earn it."""
    from certification_pipeline.cli.known_model import known_model
    from certification_pipeline.identity import current_user
    from certification_pipeline.ledger import Ledger

    settings = Settings.from_options(locals())
    user = current_user()
    with Ledger(settings.ledger_url()) as book:
        state = known_model(settings, book, model)
        if not book.release(state.subject, user, reason):
            raise InputError(f"{state.name} is not on hold.")
    echo(f"{user} released {state.name}. `certify status {state.name}` shows if it has its label.")
