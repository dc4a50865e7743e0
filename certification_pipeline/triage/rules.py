"""The failures that need no language model. The first rule that knows decides."""

import re
from collections.abc import Callable, Sequence

from certification_pipeline.reasons import Category, Reason
from certification_pipeline.report import Finding
from certification_pipeline.report.sandbox import DataTestResult
from certification_pipeline.report.triage import Evidence, Triage
from certification_pipeline.triage.case import Case, finding_text, result_text
from certification_pipeline.triage.misspellings import bad_name, repair
from certification_pipeline.triage.schema import MAX_EXCERPT, MAX_SUMMARY
from certification_pipeline.words import shortened

_PRODUCTION = (
    *("closed_period_changed", "production_empty", "stale_data", "production_grain"),
    *("production_differs", "production_test"),
)
"""One fault in the table breaks several. The earlier a rule is here, the more it says of it."""
_FOLLOW_FROM_OTHERS = {*_PRODUCTION, "restatement"}
_CHANGED_FILE = re.compile(r"^\+\+\+ b/(.+)", re.MULTILINE)
_ABOUT_SCHEMA = re.compile(r"Binder Error|Catalog Error|No matching signature|not found|Not found")
_MOST_EVIDENCE = 5


def decide(case: Case) -> Triage | None:
    return next(filter(None, (rule(case) for rule in _RULES)), None)


def could_not_be_checked(case: Case) -> Triage | None:
    gate = next((gate for gate in case.result.gates if gate.status == "inconclusive"), None)
    if case.errors or gate is None:
        return None
    reason = Reason.of(gate.reason_code)
    category = reason.advice.category if reason else None
    if gate.reason_code == Reason.NO_ROWS and case.is_unchanged:
        category = "upstream_data_issue"
    if not category:
        return None
    said = f"{gate.reason_code}: {gate.reason}"
    summary = f"The {gate.gate} gate could not find out. {gate.reason}"
    owner = _blamed(case, said) if category == "upstream_schema_change" else None
    evidence = [Evidence(source="log", ref=gate.gate, excerpt=said)]
    return _answer(case, category, summary, evidence, owner)


def vanished_upstream(case: Case) -> Triage | None:
    errors = [
        error
        for error in case.errors
        if bad_name(error)
        or (error.rule == "contract_mismatch" and "constraint" not in error.message)
        or error.rule == "invalid_config"
        or (
            error.rule in ("build", "data_test", "incremental_sql")
            and _ABOUT_SCHEMA.search(error.message)
        )
    ]
    if not (case.is_unchanged and errors):
        return None
    summary = f"This code was certified unchanged, so an input's schema moved. {errors[0].message}"
    return _answer(
        case,
        "upstream_schema_change",
        summary,
        _logged(case, errors),
        _blamed(case, errors[0].message),
    )


def misspelt_name(case: Case) -> Triage | None:
    errors = case.errors_but_tickets
    names = list(filter(None, map(bad_name, errors)))
    if not errors or len(names) != len(errors) or not (patch := repair(case, names)):
        return None
    pairs = dict.fromkeys(f"`{bad.name}` for `{bad.near_misses[0]}`" for bad in names)
    answer = _answer(
        case, "model_logic_bug", f"A misspelling: {', '.join(pairs)}.", _logged(case, errors)
    )
    return answer.model_copy(update={"proposed_patch": patch, "escalate_to": None})


def breaks_a_standard(case: Case) -> Triage | None:
    gates = (gate for gate in case.result.gates if gate.gate != "sandbox")
    errors = [error for gate in gates for error in gate.errors if not bad_name(error)]
    if not errors:
        return None
    rules = ", ".join(dict.fromkeys(error.rule for error in errors))
    summary = f"It breaks {rules}. {errors[0].message} {errors[0].remedy or ''}"
    return _answer(case, "standards_violation", summary, _logged(case, errors))


def config_is_refused(case: Case) -> Triage | None:
    """No patch may change a config, so the agent could add nothing."""
    errors = [error for error in case.errors if error.rule == "invalid_config"]
    if not errors:
        return None
    return _answer(case, "model_logic_bug", _with_remedy(errors[0]), _logged(case, errors))


def unit_test_fails(case: Case) -> Triage | None:
    """Its inputs are fixtures, so no change of the data can explain it."""
    errors = _in_the_code(case)
    if not errors or any(error.rule != "unit_test" for error in errors):
        return None
    changed = {path.removeprefix(case.prefix) for path in _CHANGED_FILE.findall(case.diff)}
    code = {path for path in changed if "fixtures/" not in path} - {error.path for error in errors}
    category: Category = "test_definition_wrong"
    if case.is_unchanged:
        cause = "This code was certified unchanged, so the test reads the clock or the environment."
    elif changed and not code:
        cause = "The model's SQL is as it was certified, and its unit tests changed."
    else:
        category = "model_logic_bug"
        cause = "Correct the SQL, or the expected rows if the new result is meant."
    tests = [test for test in case.failed_tests if test.kind == "unit"]
    evidence = _tested(tests) or _logged(case, errors)
    return _answer(case, category, f"{errors[0].message} {cause}", evidence)


def data_drifted(case: Case) -> Triage | None:
    errors = _in_the_code(case)
    if not (case.is_unchanged and errors):
        return None
    tests = case.failed_tests
    only_newest = tests and all(test.only_newest_partition for test in tests)
    when = (
        " Only the newest partition fails, so a load may be late or partial." if only_newest else ""
    )
    summary = f"This code was certified unchanged, so the data moved.{when} {errors[0].message}"
    return _answer(case, "upstream_data_issue", summary, _tested(tests) or _logged(case, errors))


def restates_a_closed_period(case: Case) -> Triage | None:
    """Only a person knows whether the new figures are meant."""
    errors = [error for error in case.errors if error.rule == "restatement"]
    if not errors or _in_the_code(case):
        return None
    return _answer(case, "standards_violation", _with_remedy(errors[0]), _logged(case, errors))


def production_is_wrong(case: Case) -> Triage | None:
    if not case.errors or any(error.rule not in _PRODUCTION for error in case.errors):
        return None
    first = min(case.errors, key=lambda error: _PRODUCTION.index(error.rule))
    hooks = [finding for finding in case.result.findings if finding.rule == "unchecked_hook"]
    if hooks and first.rule == "production_differs":
        summary = f"A hook that the sandbox cannot run may be the cause. {hooks[0].message}"
        hook = Evidence(source="log", ref="sandbox", excerpt=finding_text(hooks[0]))
        return _answer(case, "model_logic_bug", summary, [hook, *_logged(case, case.errors)])
    return _answer(case, "upstream_data_issue", _with_remedy(first), _logged(case, case.errors))


_RULES: tuple[Callable[[Case], Triage | None], ...] = (
    could_not_be_checked,
    vanished_upstream,
    misspelt_name,
    breaks_a_standard,
    config_is_refused,
    unit_test_fails,
    data_drifted,
    restates_a_closed_period,
    production_is_wrong,
)


def _answer(
    case: Case,
    category: Category,
    summary: str,
    evidence: Sequence[Evidence],
    owner: str | None = None,
) -> Triage:
    kept = tuple(
        item.model_copy(update={"excerpt": item.excerpt[:MAX_EXCERPT]})
        for item in evidence[:_MOST_EVIDENCE]
    )
    return Triage(
        decided_by="rule",
        category=category,
        summary=shortened(summary.strip(), MAX_SUMMARY),
        evidence=kept,
        confidence="high" if any(item.source == "test_result" for item in kept) else "medium",
        escalate_to=owner or case.owner,
    )


def _in_the_code(case: Case) -> list[Finding]:
    return [error for error in case.errors if error.rule not in _FOLLOW_FROM_OTHERS]


def _with_remedy(error: Finding) -> str:
    """A long message is cut, so that what to do is not."""
    remedy = shortened(error.remedy or "", MAX_SUMMARY * 2 // 3)
    return f"{shortened(error.message, MAX_SUMMARY - len(remedy) - 1)} {remedy}"


def _tested(tests: Sequence[DataTestResult]) -> list[Evidence]:
    return [
        Evidence(source="test_result", ref=test.name or test.test, excerpt=result_text(test))
        for test in tests
    ]


def _logged(case: Case, errors: Sequence[Finding]) -> list[Evidence]:
    return [
        Evidence(source="log", ref=gate.gate, excerpt=finding_text(error))
        for gate in case.result.gates
        for error in gate.errors
        if error in errors
    ]


def _blamed(case: Case, message: str) -> str | None:
    """The owner of the upstream table that a message names."""
    words = set(re.findall(r"\w+", message.lower()))
    return next((each.owner for each in case.upstream if each.table.lower() in words), None)
