"""What the commands about periods print. Each form has the same sentences."""

from collections import defaultdict
from collections.abc import Iterator

from certification_pipeline.ledger.state import name_of
from certification_pipeline.render import markdown_text as md
from certification_pipeline.render.plain import lines, table
from certification_pipeline.report.periods import (
    Figures,
    ModelPeriod,
    PeriodAnswer,
    Periods,
    Restatement,
)
from certification_pipeline.words import counted

_HEADLINES = {
    "closed": "{} is closed.",
    "approved": "{} is closed and approved.",
    "changed": "{} has changed since it was closed.",
    "reopened": "{} is reopened.",
    "expired": "{} has expired.",
    "refused": "The request for {} is refused.",
    "inconclusive": "{} could not be checked.",
    "open": "{} is open.",
}


def text(answer: Periods) -> str:
    said = []
    for period in answer.periods:
        rows = [
            ("" if at else f"  {model.state}", "" if at else model.name, sentence)
            for model in period.models
            for at, sentence in enumerate([*facts(model)] or [""])
        ]
        said += [headline(period), *table(rows), *signings(period), ""]
    return lines([*said, *closing(answer)]).rstrip() + "\n"


def markdown(answer: Periods) -> str:
    blocks = []
    for period in answer.periods:
        rows = [(md.code(m.name), m.state, md.inline(" ".join(facts(m)))) for m in period.models]
        blocks += [f"## {md.inline(headline(period))}", md.table(("Model", "State", ""), rows)]
        blocks += map(md.inline, signings(period))
    return "\n\n".join([*blocks, *map(md.inline, closing(answer))]) + "\n"


def html(answer: Periods) -> str:
    from certification_pipeline.render.html import render

    words = {"headline": headline, "facts": facts, "signings": signings, "closing": closing}
    return render("periods.html", answer=answer, **words)


def headline(period: PeriodAnswer) -> str:
    return _HEADLINES[period.state].format(f"{period.period} ({period.first} to {period.last})")


def signings(period: PeriodAnswer) -> Iterator[str]:
    """One line for each close that the period's models rest on."""
    names = defaultdict(list)
    for model in (model for model in period.models if model.commit):
        approval = f"Approved by {model.approved_by}." if model.approved_by else "Not approved."
        at = f"on {model.closed_at:%Y-%m-%d} at {model.commit:.8}"
        names[f"Closed by {model.prepared_by} {at}. {approval}"].append(model.name)
    for said, alike in names.items():
        yield said if len(alike) == len(period.models) else f"{', '.join(alike)}: {said}"


def closing(answer: Periods) -> Iterator[str]:
    if not answer.periods:
        yield "No period has been closed."
    if answer.left_out:
        yield f"Left out, with no period column: {', '.join(map(name_of, answer.left_out))}."
    yield from answer.notes


def facts(model: ModelPeriod) -> Iterator[str]:
    if model.reason:
        yield model.reason
    if model.rows is None:
        return
    closed = Figures(rows=model.rows, totals=model.totals)
    if model.now:
        yield from _moves(closed, model.now, model.changed_columns, "was closed at", "is now")
    else:
        totals = (f"{name} {total:,f}" for name, total in model.totals.items())
        yield "; ".join([counted(model.rows, "row"), *totals]) + "."
    if kept := model.kept_history:
        yield (
            f"Its rows of {counted(len(kept.days), 'day')} are history that"
            " today's inputs no longer give. They closed on the match that a certification"
            f" recorded, on {kept.matched_at:%Y-%m-%d} or later."
        )
    if model.restatement:
        yield from _restated(model, closed, model.restatement)
    if model.state == "expired":
        yield "The table's declared retention has removed its rows."
    if now := model.reopening:
        yield f"Reopened by {now.by} on {now.at:%Y-%m-%d}: {now.reason}"


def _restated(model: ModelPeriod, closed: Figures, restated: Restatement) -> Iterator[str]:
    why = restated.reopening
    yield f"It replaces a close that {why.by} reopened on {why.at:%Y-%m-%d}: {why.reason}"
    if restated.changed_columns or restated.before != closed:
        yield from _moves(
            restated.before, closed, restated.changed_columns, "was", "is restated as"
        )
    else:
        yield "No figure was restated."
    for commit in model.changes or ():
        tickets = ", ".join(commit.tickets) or "no ticket"
        yield f"Changed by {commit.commit[:8]} ({tickets}): {commit.subject}"
    if restated.changed_sources:
        yield f"Sources that changed: {', '.join(map(name_of, restated.changed_sources))}."
    elif not model.changes:
        yield "No commit changed its code, and no source was seen to change."


def _moves(
    old: Figures, new: Figures, columns: tuple[str, ...], was: str, becomes: str
) -> Iterator[str]:
    if old.rows == new.rows:  # a row more or less changes every column
        yield f"Values differ in {', '.join(columns)}." if columns else "Its rows differ."
    yield from old.moves_to(new, was, becomes)
