"""`certify history`"""

from typing import Annotated

from typer import Option

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings

Limit = Annotated[
    int, Option("--limit", min=0, max=10**9, help="Show this many runs at most. 0 shows all.")
]


def history(
    model: options.OneModel,
    limit: Limit = 50,
    format: options.AnswerFormat = options.PlainFormat.text,
    output: options.Output = None,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
) -> None:
    """List a model's runs, newest first."""
    from certification_pipeline.cli.known_model import known_model
    from certification_pipeline.cli.output import write
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.ledger.answers import history_of
    from certification_pipeline.render.ledger_text import history_text

    settings = Settings.from_options(locals())
    with Ledger(settings.ledger_url()) as book:
        answer = history_of(book, known_model(settings, book, model).subject, limit or None)
    is_json = format == options.PlainFormat.json
    write(answer.model_dump_json(indent=2) + "\n" if is_json else history_text(answer), output)
