"""A closed period stays closed: in the production table, and under new code."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from certification_pipeline.compare import Rows, day_of
from certification_pipeline.compare.kinds import DATES
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.candidate import fields_of
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence, finding
from certification_pipeline.gates.sandbox.production.closed_figures import (
    Closed,
    Found,
    Reading,
    Recoded,
    check_production,
    spanning,
)
from certification_pipeline.overlay import DoesNotBuild, Overlay, error_text, reached_by
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline.project.yaml_lines import Location
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding
from certification_pipeline.report.claims import ClaimState
from certification_pipeline.report.periods import Figures, PeriodCheck
from certification_pipeline.rules import rule
from certification_pipeline.sql.queries import Query
from certification_pipeline.warehouses.base import Plan, QueryError, Table
from certification_pipeline.words import listed


@rule("sandbox")
def closed_period_changed(sandbox: Sandbox, closed: Closed, check: PeriodCheck) -> Finding:
    """Production's rows in a closed period are those that were closed. It is only a warning in a
    rehearsal.

    People have signed those figures, and may have reported them.

    Restore the rows. If the new figures are right, run `certify reopen`, and close it again.
    """
    assert check.now
    model, record, name = sandbox.model, closed.record, closed.period.name
    what = f"{_what_differs(record.figures, check.now, check.changed_columns)} there"
    moves = list(record.figures.moves_to(check.now, "was closed at", "is now"))
    if column := record.lost_period_column(check.now, check.changed_columns):
        what, moves = f"no date column `{column}` to find its rows by", []
    return finding(
        closed_period_changed,
        f"{name} is closed, and the production table {model.relation} now has {what}."
        + _under_another_name(closed, model),
        Location(model.path),
        name,
        None if sandbox.run.certifies else "warning",
        moves,
        f"Restore the rows. If the new figures are right, {_reopen(closed)}",
    )


@rule("sandbox")
def restatement(model: Model, closed: Closed, before: Found, after: Found) -> Finding:
    """On the same inputs, this code gives the same figures for a closed period as the code that
    closed it. A new column restates nothing, and retiring the model restates everything.

    The next build, or the next full refresh, would rewrite figures that people have signed.

    Make the change apply only after the closed periods, or run `certify reopen`.
    """
    old, new, name = Figures.of(before.digest), Figures.of(after.digest), closed.period.name
    columns = after.changed_columns(before.digest)
    what, moves = _what_differs(old, new, columns), list(old.moves_to(new, "is", "would become"))
    if column := closed.record.lost_period_column(new, columns):
        what, moves = f"no date column `{column}` to find its rows by", []
    return finding(
        restatement,
        f"This code restates {name}, which is closed: from the same inputs it gives {what}."
        + _under_another_name(closed, model),
        Location(model.path),
        name,
        evidence=moves,
        remedy=f"Make the change apply after {closed.period.last}, or {_reopen(closed)}",
    )


def retired_while_closed(closed: Closed, path: str) -> Finding:
    """With no model under the policy to give a period's figures, nothing would guard them."""
    name = closed.period.name
    return finding(
        restatement,
        f"{name} is closed, and after this change no model under the policy gives its figures.",
        Location(path),
        name,
        remedy=f"Keep the model under the policy, or {_reopen(closed)}",
    )


def closed_periods(sandbox: Sandbox) -> Evidence:
    run, model = sandbox.run, sandbox.model
    if not run.closed or run.dry_run:
        return Evidence()
    checks: dict[Closed, PeriodCheck] = {}
    findings, doubts = [], []
    was_closed_here = any(Relation(*each.record.relation) == model.relation for each in run.closed)
    try:
        if was_closed_here or sandbox.production(model):  # a new alias waits for its first build
            checks = check_production(
                model, run.closed, sandbox.warehouse, sandbox.session, run.now
            )
    except (Inconclusive, QueryError) as trouble:
        doubts.append(_doubt("The closed periods could not be checked.", trouble))
    findings += [closed_period_changed(sandbox, *c) for c in checks.items() if c[1].now]
    for recoded in run.recoded:
        try:
            restated = _restated(sandbox, recoded)
        except (Inconclusive, QueryError, DoesNotBuild) as trouble:
            names = listed(each.period.name for each in recoded.periods)
            doubts.append(_doubt(f"It is not known whether this code restates {names}.", trouble))
            continue
        findings += restated.values()
        for each in checks.keys() & recoded.periods - restated.keys():
            checks[each] = checks[each].model_copy(update={"cleared": recoded.code})
    holds = not doubts and any(check.found == "same" for check in checks.values())
    claim: ClaimState = "broken" if findings else "held" if holds else "unchecked"
    return Evidence(
        tuple(findings),
        tuple(doubts),
        claims={"closed_periods": claim},
        periods=tuple(checks.values()),
    )


def days_among(sandbox: Sandbox, slices: Collection[str]) -> set[str]:
    """Their record judges them, and not a rebuild from inputs that may have moved since."""
    return {s for s in slices if any(each.period.holds(day_of(s)) for each in sandbox.run.closed)}


def left_to_the_record(sandbox: Sandbox, differing: Collection[str]) -> Evidence:
    names = [
        each.period.name
        for each in sandbox.run.closed
        if any(each.period.holds(day_of(name)) for name in differing)
    ]
    note = "A rebuild differs from production in {}. What is closed is judged by its record."
    return Evidence.note(note.format(listed(dict.fromkeys(names)))) if names else Evidence()


def _restated(sandbox: Sandbox, recoded: Recoded) -> dict[Closed, Finding]:
    """Code that gives the recorded figures restates nothing, even if the old code is past use."""
    tables, reading = _side(sandbox, recoded, recoded.after, sandbox.model, "after_")
    earlier: Reading | Inconclusive
    try:
        if isinstance(recoded.before, Inconclusive):
            raise recoded.before
        more, earlier = _side(sandbox, recoded, *recoded.before, "before_")
        plan = Plan((*more, *tables), (*earlier.probes, *reading.probes))
    except (Inconclusive, QueryError, DoesNotBuild) as trouble:
        earlier = _doubt("The code that closed it cannot be built.", trouble)
        plan = Plan(tables, reading.probes)
    answers = sandbox.session.run(plan)
    moved = {c: new for c, new in reading.read(answers).items() if not new.equals(c.record.digest)}
    if not moved:
        return {}
    if isinstance(earlier, Inconclusive):
        raise earlier
    old = earlier.read(answers)
    return {
        closed: restatement(sandbox.model, closed, old[closed], new)
        for closed, new in moved.items()
        if not new.equals(old[closed].digest)
    }


def _side(
    sandbox: Sandbox, recoded: Recoded, project: Project, model: Model, prefix: str
) -> tuple[tuple[Table, ...], Reading]:
    key, session, dialect = model.unique_id, sandbox.session, sandbox.dialect
    keys = {key, *reached_by(project, recoded.changed | sandbox.run.changed, [key])}
    *parents, own = Overlay(project, sandbox.warehouse).plus(keys, prefix).tables.values()
    fields = session.describe_contract(own.contract) if own.is_cast else None
    described = Rows(own.name, fields_of(sandbox, model, own, parents))
    method, *others = {each.record.method for each in recoded.periods}
    if not (own.edits or others) and described.has(method.period_column, DATES, dialect):
        span = spanning(described, method, [each.period for each in recoded.periods], dialect)
        own = replace(own, sql=str(Query.of(own.sql, dialect).where(span)), constraints=())
    rows = Rows(own.name, fields or described.fields)
    return (*parents, own), Reading(rows, recoded.periods, dialect)


def _doubt(about: str, trouble: Inconclusive | QueryError | DoesNotBuild) -> Inconclusive:
    if isinstance(trouble, Inconclusive):
        return Inconclusive(trouble.code, f"{about} {trouble}")
    said = error_text(trouble, "") if isinstance(trouble, QueryError) else str(trouble)
    return Inconclusive(Reason.WAREHOUSE_ERROR, f"{about} {said}")


def _what_differs(before: Figures, after: Figures, columns: Sequence[str]) -> str:
    """With no amount, since a public pull request shows it."""
    if before.rows != after.rows:
        return "more rows" if after.rows > before.rows else "fewer rows"
    return f"other values in {listed(f'`{name}`' for name in columns)}" if columns else "other rows"


def _under_another_name(closed: Closed, model: Model) -> str:
    if closed.record.subject == model.unique_id:
        return ""
    return f" It was closed for {closed.record.name}, whose place this model takes."


def _reopen(closed: Closed) -> str:
    """By the name that the ledger has, which a branch may have changed."""
    model = closed.names[0].split(".", 2)[-1]
    return f"run `certify reopen {closed.period.name} {model} --reason TEXT`."
