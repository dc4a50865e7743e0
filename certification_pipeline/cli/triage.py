"""The commands that measure triage and check another agent's answer: `eval` and `guard`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.cli.output import progress, show, write
from certification_pipeline.errors import InputError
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
    format: options.PlainFormat = "text",
) -> None:
    """Measure triage on labelled failures. Exits 1 below the baseline."""
    from certification_pipeline.pipeline.selection import policy_of
    from certification_pipeline.triage import evaluation

    if add or label:
        if not (add and label and cases):
            raise InputError("To add a failure, give --add, --label and --cases.")
        _add(settings, add, label, cases)
        return
    if save and not (cases or baseline):
        raise InputError("Say where the baseline goes, with --baseline or --cases.")
    folder = cases or evaluation.BUILT_IN
    earlier = None if save else evaluation.baseline_of(folder, baseline)
    scores = evaluation.measure(folder, policy_of(settings).triage)
    show(scores, format, None, text=lambda scores: scores.text() + "\n")
    if save:
        show(scores, "json", baseline or folder / evaluation.BASELINE)
    elif earlier is None:
        progress("There is no baseline to compare with. --save-baseline stores one.")
    elif shortfalls := list(scores.shortfalls(earlier)):
        progress("\n".join(shortfalls))
        raise Exit(1)


def _add(settings: Settings, model: str, label: str, cases: Path) -> None:
    from certification_pipeline.pipeline.triage.latest import latest_case
    from certification_pipeline.triage.evaluation import Labelled, category_named

    category, case = category_named(label), latest_case(settings, model)
    path = cases / f"{case.result.name}-{(case.result.run_id or '')[:8]}.json"
    write(Labelled(label=category, case=case).model_dump_json(indent=1) + "\n", path)
    print(f"Added {path}.")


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
    from certification_pipeline.pipeline.triage.latest import guarded
    from certification_pipeline.triage.guard import task

    case, triage = guarded(settings, model, answer)
    if triage is None:
        write(task(case), output)
        return
    if answer is None:
        progress("A rule explains this failure, so it needs no agent.")
    show(triage, "json", output)
    raise Exit(1 if triage.verification and not triage.verification.verified else 0)
