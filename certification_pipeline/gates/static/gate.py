"""Runs the rules on one model."""

from datetime import date

from sqlglot import exp

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.gates.waivers import apply_policy
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding, GateResult
from certification_pipeline.rules import Rule, rules_of
from certification_pipeline.sql.parsing import UnparsedSql, dialect_of, parse_query
from certification_pipeline.sql.source_lines import source_line

_SQL_RULES = ("hardcoded_relations", "select_star_in_final_cte")
_CODE_OF_FAILURE = {
    "needs_connection": Reason.NEEDS_CONNECTION,
    "not_compiled": Reason.UNPARSED_SQL,
}


class _Unreadable(Inconclusive):
    """The model's SQL could not be had, or not be parsed."""

    def __init__(self, code: Reason, reason: str, line: int | None = None) -> None:
        super().__init__(code, reason)
        self.line = line


def check(model: Model, project: Project, policy: Policy, today: date) -> GateResult:
    """`policy` is already narrowed to the model."""
    findings: list[Finding] = []
    doubt: Inconclusive | None = None
    dialect = dialect_of(project.adapter)
    try:
        query = _query(model, project, dialect)
    except _Unreadable as unreadable:
        query = None
        findings, doubt = _excused_or_not(unreadable, model, policy, today)

    subject = Subject(model, project, policy.static, dialect, query)
    off = [rule.id for rule in rules_of("static") if _is_off(rule.id, policy)]
    for rule in rules_of("static"):
        if rule.id in off:
            continue
        try:
            found = [_finding(rule, breach) for breach in rule.check(subject)]
        except Exception as error:  # the other rules still have their say
            doubt = Inconclusive(Reason.RULE_CRASHED, f"The rule `{rule.id}` crashed: {error!r}.")
            continue
        # A rule set to `error` blocks on its breaches. Its mere cautions stay warnings.
        findings += apply_policy((f for f in found if f.severity == "error"), policy, today)
        findings += (f for f in found if f.severity != "error")

    if query is None and policy.rules.get("unparsed_sql") == "off":
        off.append("unparsed_sql")
    why = "Its SQL could not be read." if model.language == "sql" else "It is a Python model."
    not_run = {rule: why for rule in _SQL_RULES if query is None and rule not in off}
    return GateResult.judge(
        "static", findings, doubt, rules_off=tuple(off), rules_not_run=not_run or None
    )


def _is_off(rule: str, policy: Policy) -> bool:
    level = policy.rules.get(rule)
    return level == "off" if level else policy.static.turns_off(rule)


def _query(model: Model, project: Project, dialect: str) -> exp.Query | None:
    if model.language != "sql":
        return None
    compiled = project.compiled.get(model.unique_id)
    if compiled is None:
        failure = project.why_not_compiled(model.unique_id)
        code = _CODE_OF_FAILURE.get(failure.kind, Reason.COMPILE_ERROR)
        raise _Unreadable(code, f"{model.label} is not compiled: {failure.message.rstrip('.')}.")
    try:
        return parse_query(compiled, dialect)
    except UnparsedSql as error:
        reason = f"The SQL of {model.label} cannot be parsed: {str(error).rstrip('.')}."
        line = error.line and source_line(model.raw_sql, compiled, error.line)
        raise _Unreadable(Reason.UNPARSED_SQL, reason, line) from error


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


def _finding(rule: Rule, breach: Breach) -> Finding:
    return Finding(
        rule=rule.id,
        severity=breach.severity,
        message=breach.message,
        name=breach.name,
        path=breach.where.path,
        line=breach.where.line,
        remedy=breach.remedy or rule.remedy,
        evidence=breach.evidence,
    )
