"""What `certify mutate` found, in each form. Words in backticks are users' text."""

from collections.abc import Iterator

from certification_pipeline.render import plain
from certification_pipeline.render.html import render
from certification_pipeline.render.markdown_text import code, fenced, folded, inline
from certification_pipeline.report.mutation import ModelMutation, MutantResult, Mutation
from certification_pipeline.words import counted

MOST_SHOWN = 5
_NOTHING = "No line of a model under the policy has changed, so nothing was mutated."
_TO_FILL_IN = "A unit test to fill in. Work out its values from the business rule"
_LONGEST_EDIT = 100


def text(report: Mutation) -> str:
    return "\n".join(plain.lines(_lines(model)) for model in report.models) or f"{_NOTHING}\n"


def markdown(report: Mutation) -> str:
    return "\n\n".join(blocks(report)) + "\n"


def blocks(report: Mutation) -> Iterator[str]:
    """Markdown that a comment can be cut between."""
    if not report.models:
        yield _NOTHING
    for model in report.models:
        yield f"**{inline(_headline(model))}**"
        for mutant in model.missed[:MOST_SHOWN]:
            place, edit = code(f"{mutant.path}:{mutant.line}"), " → ".join(map(code, _edit(mutant)))
            yield f"- {place}: {edit}. {inline(f'{_effect(mutant)} {_remedy(mutant)}')}"
        if facts := " ".join(_facts(model)):
            yield inline(facts)
        yield from (folded(_TO_FILL_IN, fenced(each, "yaml")) for each in _skeletons(model))


def html(report: Mutation) -> str:
    words = {"headline": _headline, "edit": _edit, "effect": _effect, "remedy": _remedy}
    return render(
        "mutation.html",
        report=report,
        facts=lambda model: _facts(model, len(model.missed)),
        nothing=_NOTHING,
        to_fill_in=_TO_FILL_IN,
        **words,
    )


def _lines(model: ModelMutation) -> Iterator[str]:
    yield _headline(model)
    for mutant in model.missed[:MOST_SHOWN]:
        yield from ("", f"  {mutant.path}:{mutant.line}", f"    {'  →  '.join(_edit(mutant))}")
        yield from (f"    {_effect(mutant)}", f"    {_remedy(mutant)}")
    yield from [""] * bool(model.missed)
    yield from (f"  {fact}" for fact in _facts(model))
    for skeleton in _skeletons(model):
        yield from ("", f"  {_TO_FILL_IN}:", "")
        yield from (f"    {line}" for line in skeleton.splitlines())


def _headline(model: ModelMutation) -> str:
    if model.reason:
        return f"{model.name}: no score. {model.reason}"
    if not model.mutants:
        return f"{model.name}: no score, since there is nothing to mutate."
    return f"{model.name}: {'no score, since ' * (model.score is None)}{model.counts}."


def _facts(model: ModelMutation, shown: int = MOST_SHOWN) -> Iterator[str]:
    counts = model.counts
    if counts.missed > shown:
        yield f"The JSON and HTML forms list all {counts.missed} that were missed."
    left_out = (
        (counts.no_effect, "with no effect"),
        (counts.invalid, "invalid"),
        (counts.not_chosen, "not chosen"),
        (counts.did_not_fit, "that did not fit the cap or the time limit"),
    )
    if others := ", ".join(f"{count:,} {words}" for count, words in left_out if count):
        yield f"Outside the score: {others}."
    yield from model.notes
    if model.bytes_billed:
        yield f"It billed {model.bytes_billed:,} bytes."
    if model.recorded:
        yield "This is now on record for the model's present code."


def _skeletons(model: ModelMutation) -> list[str]:
    paths = dict.fromkeys(mutant.path for mutant in model.missed[:MOST_SHOWN])
    return [model.skeletons[path] for path in paths]


def _edit(mutant: MutantResult) -> list[str]:
    """The middle of a long one is left out, since what differs is at its ends."""
    half = _LONGEST_EDIT // 2
    sides = (" ".join(sql.split()) for sql in (mutant.original, mutant.mutated))
    return [f"{sql[:half]}…{sql[-half:]}" if sql[_LONGEST_EDIT:] else sql for sql in sides]


def _effect(mutant: MutantResult) -> str:
    if not (rows := mutant.rows_changed):
        return "It changes figures, and no test fails."
    moves = " and ".join(f"{name} by {move:+,f}" for name, move in mutant.totals.items())
    changes = f"changes {counted(rows, 'row')}"
    return f"It moves {moves}, and {changes}." if moves else f"It {changes}."


def _remedy(mutant: MutantResult) -> str:
    wanted = mutant.wanted_test or ""
    return f"To catch it, write {wanted[:1].lower()}{wanted[1:]}"
