"""Runs the rules on one model."""

from collections.abc import Iterator
from datetime import date

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.gates.static.team_rules import as_rule
from certification_pipeline.gates.waivers import apply_policy, is_waived
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import CompileFailure, Model
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding, GateResult
from certification_pipeline.rules import Rule, rules_of
from certification_pipeline.sql.parsing import UnparsedSql, dialect_of, parse_query
from certification_pipeline.sql.source_lines import source_line

_CODE_OF_FAILURE = {
    "needs_connection": Reason.NEEDS_CONNECTION,
    "not_compiled": Reason.UNPARSED_SQL,
}


class _Unreadable(Inconclusive):
    """The model's SQL could not be had, or not be parsed."""

    def __init__(self, code: Reason, reason: str, line: int | None = None) -> None:
        super().__init__(code, reason)
        self.line = line


def rules_under(policy: Policy) -> list[Rule]:
    return [*rules_of("static"), *map(as_rule, policy.team_rules)]


def rules_to_mend(model: Model, project: Project, policy: Policy, today: date) -> set[str]:
    """Those for which `certify fix` edits this model. It leaves installed packages alone."""
    on = (rule.id for rule in rules_of("static") if rule.is_on(policy))
    is_own = model.package == project.name
    return {rule for rule in on if is_own and not is_waived(rule, policy, today)}


def check(model: Model, project: Project, policy: Policy, today: date) -> GateResult:
    """`policy` is already narrowed to the model."""
    findings: list[Finding] = []
    doubt: Inconclusive | None = None
    bare = Subject(model, project, policy.static, dialect_of(project.adapter), None)
    forms: list[Subject] = []
    is_read = True
    try:
        forms.extend(_forms(bare))
    except _Unreadable as unreadable:
        is_read = False
        findings, doubt = _excused_or_not(unreadable, model, policy, today)

    rules = rules_under(policy)
    off = [rule.id for rule in rules if not rule.is_on(policy)]
    on = [rule for rule in rules if rule.id not in off]
    for rule in on:
        subjects = (forms if "sql" in rule.needs else forms[:1]) or [bare]
        try:
            breaches = dict.fromkeys(breach for form in subjects for breach in rule.check(form))
        except Exception as error:  # the other rules still have their say
            doubt = Inconclusive(Reason.RULE_CRASHED, f"The rule `{rule.id}` crashed: {error!r}.")
            continue
        if not breaches:
            continue
        to_fix = model if rule.id in rules_to_mend(model, project, policy, today) else None
        errors = (_finding(rule, breach, to_fix) for breach in breaches if not breach.is_caution)
        findings += apply_policy(errors, policy, today)
        findings += (_finding(rule, breach, to_fix) for breach in breaches if breach.is_caution)

    if not is_read and policy.rules.get("unparsed_sql") == "off":
        off.append("unparsed_sql")
    why = project.why_unread(model, is_read)
    not_run = {rule.id: why for rule in on if why and "sql" in rule.needs}
    return GateResult.judge(
        "static", findings, doubt, rules_off=tuple(off), rules_not_run=not_run or None
    )


def _forms(bare: Subject) -> Iterator[Subject]:
    """The model with its full-refresh SQL, then with its incremental SQL if that differs."""
    model, project, dialect, key = bare.model, bare.project, bare.dialect, bare.model.unique_id
    if model.language != "sql":
        return
    if key not in project.compiled:
        raise _not_compiled(model.label, project.why_not_compiled(key))
    full = project.compiled[key]
    for sql in dict.fromkeys((full, project.incremental.get(key, full))):
        try:
            yield Subject(model, project, bare.settings, dialect, parse_query(sql, dialect), sql)
        except UnparsedSql as error:
            reason = f"The SQL of {model.label} cannot be parsed: {str(error).rstrip('.')}."
            line = error.line and source_line(model.raw_sql, sql, error.line)
            raise _Unreadable(Reason.UNPARSED_SQL, reason, line) from error
    if (failure := project.incremental_failures.get(key)) and failure.kind == "own_code":
        raise _not_compiled(f"The incremental SQL of {model.label}", failure)


def _not_compiled(what: str, failure: CompileFailure) -> _Unreadable:
    code = _CODE_OF_FAILURE.get(failure.kind, Reason.COMPILE_ERROR)
    return _Unreadable(code, f"{what} is not compiled: {failure.message.rstrip('.')}.")


def _excused_or_not(
    unreadable: _Unreadable, model: Model, policy: Policy, today: date
) -> tuple[list[Finding], Inconclusive | None]:
    finding = Finding(
        rule="unparsed_sql",
        severity="unknown",
        message=unreadable.reason,
        path=model.path,
        line=unreadable.line,
        remedy=unreadable.code.advice.what_to_do,
    )
    if unreadable.code == Reason.COMPILE_ERROR:  # a waiver excuses our parser, not a broken model
        return [finding], unreadable
    findings = apply_policy([finding], policy, today)
    return findings, unreadable if any(f.waiver is None for f in findings) else None


def _finding(rule: Rule, breach: Breach, to_fix: Model | None) -> Finding:
    remedy, fix = breach.remedy or rule.remedy, None
    if breach.fix and to_fix:
        fix = f"certify fix {to_fix.label}{' --owner EMAIL' * (rule.id == 'owner')}"
        remedy += f" `{fix}` {breach.fix}."
    return Finding(
        rule=rule.id,
        severity="warning" if breach.is_caution else rule.severity,
        message=breach.message,
        name=breach.name,
        path=breach.where.path,
        line=breach.where.line,
        remedy=remedy,
        fix=fix,
        evidence=breach.evidence,
    )
