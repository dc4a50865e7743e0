"""From the warehouse's answers to what `dbt test` would say, and from that to findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.parents import wait_for_parents
from certification_pipeline.gates.sandbox.probes import OLDER_FAILURES, Probes, ReadTest
from certification_pipeline.gates.sandbox.rules import finding
from certification_pipeline.gates.sandbox.samples import shown_by
from certification_pipeline.gates.sandbox.trial import Trial, answer_to, counted, error_text
from certification_pipeline.gates.static.required_tests import requirements
from certification_pipeline.project.nodes import DataTest
from certification_pipeline.project.yaml_lines import data_test_line
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import masked_sample
from certification_pipeline.report import Finding
from certification_pipeline.report.sandbox import DataTestResult, Scope
from certification_pipeline.sql.queries import Query
from certification_pipeline.warehouses.base import CANDIDATE, Answer, Answers, QueryError

_NO_ROWS = "Its `where` left no rows to test."


@dataclass(frozen=True)
class Outcome:
    result: DataTestResult
    saw_no_rows: bool = False


def outcome_of(
    read: ReadTest,
    probes: Probes,
    answers: Answers,
    trial: Trial,
    candidate: Candidate,
    built: Query,
    scope: Scope,
) -> Outcome:
    """`built` is the query that filled the candidate's table."""
    test = read.test
    answer = answer_to(probes.verdict, answers)
    if not isinstance(answer, Answer):
        return troubled(test, answer, trial, scope)
    row = answer.row
    if None in (row["failures"], row["warns"], row["errs"]):
        null = f"`{test.fail_calc}` is NULL, which dbt refuses. Wrap it in coalesce(…, 0)."
        return troubled(test, QueryError(null, saw_data=False), trial, scope)

    details: dict[str, Any] = {"test": test.unique_id, "name": test.name, "scope": scope}
    if probes.excused and isinstance(excused := answers.get(probes.excused), Answer):
        details["rows_excused"] = excused.row["n"]
    fails = row["errs"] and test.severity == "error"
    if not fails and not row["warns"]:
        seen = answer_to(probes.rows_seen, answers) if probes.rows_seen else None
        saw_no_rows = seen is not None and not (isinstance(seen, Answer) and seen.row["n"])
        message = _NO_ROWS if saw_no_rows else None
        result = DataTestResult(status="pass", failures=0, message=message, **details)
        return Outcome(result, saw_no_rows)

    rows = [dict(sampled) for sampled in answer.sample]
    if older := [sampled.pop(OLDER_FAILURES) for sampled in rows if OLDER_FAILURES in sampled]:
        details["only_newest_partition"] = int(older[0]) == 0
    shown = shown_by(read.query, trial, candidate.fields.keys())
    failures = int(row["failures"])
    verb, threshold = ("fail", test.error_if) if fails else ("warn", test.warn_if)
    return Outcome(
        DataTestResult(
            status="fail" if fails else "warn",
            failures=failures,
            message=f"Got {counted(failures, 'result')}, configured to {verb} if {threshold}.",
            query=built.named(CANDIDATE, probes.failing_rows),
            sample=masked_sample(rows[: trial.policy.sandbox.sample_rows], shown),
            **details,
        )
    )


def troubled(
    test: DataTest, trouble: QueryError | Inconclusive, trial: Trial, scope: Scope = "model"
) -> Outcome:
    if isinstance(trouble, QueryError):
        try:
            wait_for_parents(trial, test.parents)
        except Inconclusive as waiting:
            trouble = waiting
    sql = trial.project.compiled.get(test.unique_id, "")
    return Outcome(
        DataTestResult(
            test=test.unique_id,
            name=test.name,
            scope=scope,
            status="error",
            message=error_text(trouble, sql) if isinstance(trouble, QueryError) else trouble.reason,
            reason_code=trouble.code if isinstance(trouble, Inconclusive) else None,
        )
    )


def record(trial: Trial, tests: Sequence[DataTest], outcomes: Mapping[str, Outcome]) -> None:
    seen = trial.seen
    for test in tests:
        result = outcomes[test.unique_id].result
        seen.tests.append(result)
        if result.rows_excused:
            excused = counted(result.rows_excused, "row")
            seen.notes.append(f"`landing_lag` excused {excused} from {_title(test, trial)}.")
        if result.reason_code:
            reason = f"The test {_title(test, trial)} has no result. {result.message}"
            seen.doubts.append(Inconclusive(Reason[result.reason_code.upper()], reason))
        elif result.status != "pass":
            seen.findings.append(_finding(trial, test, result))
    if blind := _blind(trial, tests, outcomes):
        reason = f"The `where` of {_title(blind, trial)} left no rows to test: {blind.where}"
        seen.doubts.append(Inconclusive(Reason.TEST_SAW_NO_ROWS, reason))


def _blind(
    trial: Trial, tests: Sequence[DataTest], outcomes: Mapping[str, Outcome]
) -> DataTest | None:
    """A test that saw no rows, where no other stands in for it."""
    blind = {key for key, outcome in outcomes.items() if outcome.saw_no_rows}
    if not blind:
        return None
    for serving in (*requirements(trial.model, trial.project, trial.policy.static), tests):
        enabled = [test for test in serving if test.enabled]
        strict = [test for test in enabled if test.severity == "error"] or enabled
        if strict and all(test.unique_id in blind for test in strict):
            return strict[0]
    return None


def _title(test: DataTest, trial: Trial) -> str:
    """Its own name if it was given one. The names that dbt makes up are hard to read."""
    if test.generic and test.columns and f"{test.generic}_{trial.model.name}" in test.name:
        return f"{test.generic}({', '.join(test.columns)})"
    return test.name


def _finding(trial: Trial, test: DataTest, result: DataTestResult) -> Finding:
    did = {"fail": "fails", "warn": "warns", "error": "cannot run"}[result.status]
    rows = "the window" if result.scope == "window" else "the whole model"
    return finding(
        "data_test",
        f"The test {_title(test, trial)} {did} on {rows}. {result.message}",
        data_test_line(trial.project, trial.model, test),
        test.name,
        "warning" if result.status == "warn" else "error",
        ("Only the newest partition fails.",) if result.only_newest_partition else (),
    )
