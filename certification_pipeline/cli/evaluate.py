"""`certify eval`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.settings import Settings

Cases = Annotated[
    Path | None,
    Option(metavar="DIR", help="Your own labelled failures. Default: the built-in set."),
]
Baseline = Annotated[
    Path | None, Option(metavar="FILE", help="Default: baseline.json among the cases.")
]
Save = Annotated[bool, Option("--save-baseline", help="Store these scores as the baseline.")]
Add = Annotated[
    str | None, Option(metavar="MODEL", help="Add this model's latest failure to --cases.")
]
Label = Annotated[str | None, Option(metavar="CATEGORY", help="The right answer for --add.")]


def evaluate(
    cases: Cases = None,
    baseline: Baseline = None,
    save: Save = False,
    add: Add = None,
    label: Label = None,
    format: options.AnswerFormat = options.PlainFormat.text,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    policy: options.PolicyFile = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
) -> None:
    """Measure triage on labelled failures. Exits 1 below the baseline."""
    settings = Settings.from_options(locals())
    if add or label:
        print(f"Added {_add(settings, add, label, cases)}.")
        return
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.pipeline.selection import policy_of
    from certification_pipeline.triage import agent, evaluation

    if save and not (cases or baseline):
        raise InputError("Say where the baseline goes, with --baseline or --cases.")
    folder = cases or evaluation.BUILT_IN
    stored = baseline or folder / evaluation.BASELINE
    limits = policy_of(settings).triage
    earlier = (
        None
        if save
        else evaluation.read(evaluation.Scores, stored)
        if baseline or stored.exists()
        else None
    )
    scores = evaluation.score(
        evaluation.load(folder),
        (lambda case: agent.consult(case, limits).triage) if agent.api_key() else None,
    )
    as_json = scores.model_dump_json(indent=2) + "\n"
    write(as_json if format == options.PlainFormat.json else scores.text() + "\n", None)
    if save:
        write(as_json, stored)
    elif earlier is None:
        progress("There is no baseline to compare with. --save-baseline stores one.")
    elif shortfalls := list(scores.shortfalls(earlier)):
        progress("\n".join(shortfalls))
        raise Exit(1)


def _add(settings: Settings, model: str | None, label: str | None, cases: Path | None) -> Path:
    from certification_pipeline.cli.known_model import known_model
    from certification_pipeline.cli.output import write
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.pipeline.triaging import Triaging
    from certification_pipeline.report.triage import CATEGORIES
    from certification_pipeline.triage.evaluation import Labelled

    if not (model and label and cases):
        raise InputError("To add a failure, give --add, --label and --cases.")
    if label not in CATEGORIES:
        hint = did_you_mean(label, CATEGORIES) or f" They are {', '.join(CATEGORIES)}."
        raise InputError(f"There is no category `{label}`.{hint}")
    with Ledger(settings.ledger_url(), create=False) as ledger:
        state, triaging = known_model(settings, ledger, model), Triaging(settings, ledger)
        result = triaging.latest_failure(state.subject).model_copy(update={"triage": None})
        case, _ = triaging.gather(result)
    path = cases / f"{state.name}-{(result.run_id or '')[:8]}.json"
    write(Labelled(label=label, case=case).model_dump_json(indent=1) + "\n", path)
    return path
