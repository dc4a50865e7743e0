"""`certify guard`: lets another agent triage a failure, under the same checks as our own."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from certification_pipeline.cli import options
from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

MAX_ANSWER_CHARACTERS = 1_000_000

Answer = Annotated[
    Path | None,
    Argument(
        help="A JSON answer. Without one, print the instructions, the schema and the evidence."
    ),
]


def guard(
    model: options.OneModel,
    answer: Answer = None,
    output: options.Output = None,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    target: options.TargetName = None,
    policy: options.PolicyFile = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
    catalog: options.CatalogSource = None,
    dbt_executable: options.DbtExecutable = None,
) -> None:
    """Check an agent's answer to a model's latest failure. Exits 1 if its patch is discarded."""
    settings = Settings.from_options(locals())
    from certification_pipeline.cli.known_model import known_model
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.pipeline.triaging import Draft, Triaging
    from certification_pipeline.triage import briefing, rules, schema
    from certification_pipeline.triage.answers import admit

    given = _read(answer) if answer else None
    with Ledger(settings.ledger_url(), create=False) as book:
        triaging = Triaging(settings, book)
        case, _ = triaging.gather(
            triaging.latest_failure(known_model(settings, book, model).subject)
        )
        if answer:
            try:
                proposed = admit(given, case)
            except schema.InvalidAnswer as why:
                raise InputError(f"{answer} is no valid answer: {why}.") from why
        elif by_rule := rules.decide(case):
            progress("A rule explains this failure, so it needs no agent.")
            proposed = by_rule
        else:
            form = f"The answer's JSON Schema:\n{json.dumps(schema.ANSWER)}"
            write(f"{briefing.instructions()}\n{form}\n\n{briefing.evidence(case)}\n", output)
            return
        triage = triaging.verify(case, Draft(proposed)).triage
    write(triage.model_dump_json(indent=2) + "\n", output)
    raise Exit(1 if triage.verification and not triage.verification.verified else 0)


def _read(path: Path) -> object:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_ANSWER_CHARACTERS + 1)
        if len(text) > MAX_ANSWER_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_ANSWER_CHARACTERS:,} characters.")
        return json.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in UTF-8: {error}") from error
