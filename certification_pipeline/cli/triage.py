"""The commands that measure triage and check another agent's answer: `eval` and `guard`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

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


@options.shared(*options.RECORD, "policy")
def evaluate(
    settings: Settings,
    cases: Cases = None,
    baseline: Baseline = None,
    save: Save = False,
    add: Add = None,
    label: Label = None,
    format: options.AnswerFormat = options.PlainFormat.text,
) -> None:
    """Measure triage on labelled failures. Exits 1 below the baseline."""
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
    from certification_pipeline.cli.output import write
    from certification_pipeline.cli.record import known_model
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.pipeline.triage import Triaging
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


MAX_ANSWER_CHARACTERS = 1_000_000

Answer = Annotated[
    Path | None,
    Argument(
        help="A JSON answer. Without one, print the instructions, the schema and the evidence."
    ),
]


@options.shared()
def guard(
    settings: Settings,
    model: options.OneModel,
    answer: Answer = None,
    output: options.Output = None,
) -> None:
    """Check an agent's answer to a model's latest failure. Exits 1 if its patch is discarded."""
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.cli.record import known_model
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.pipeline.triage import Draft, Triaging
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
