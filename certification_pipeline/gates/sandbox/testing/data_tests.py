"""The data tests on the candidate: from the warehouse's answers to what `dbt build` would say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox import parents
from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence, Waiting, finding
from certification_pipeline.gates.sandbox.samples import shown_by
from certification_pipeline.gates.sandbox.sides import Sides
from certification_pipeline.gates.sandbox.testing.landing_lag import lag_of
from certification_pipeline.gates.sandbox.testing.queries import (
    OLDER_FAILURES,
    NotRun,
    ParsedTest,
    Queries,
    is_anothers,
    parse_test,
    queries_for,
)
from certification_pipeline.gates.sandbox.testing.words import failure_text, title
from certification_pipeline.gates.static.required_tests import requirements
from certification_pipeline.overlay import error_text
from certification_pipeline.project.nodes import DataTest
from certification_pipeline.project.yaml_lines import data_test_line
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import masked_sample
from certification_pipeline.report import Finding
from certification_pipeline.report.sandbox import DataTestResult, Scope
from certification_pipeline.rules import rule
from certification_pipeline.sql.queries import Query
from certification_pipeline.warehouses.base import Answer, Answers, Probe, QueryError, answer_to
from certification_pipeline.words import counted

Trouble = QueryError | Inconclusive | NotRun

_TOO_DEAR = (Reason.PARTITION_FILTER_REQUIRED, Reason.MISSING_RESULT)
_NO_ROWS = "Its `where` left no rows to test."
_ONLY_THE_WINDOW = Inconclusive(
    Reason.OVER_CAP, "Only the whole model can decide it, and only the window could be built."
)


@dataclass(frozen=True)
class Asked:
    """One test's queries. A later form is used only if the one before it had no rows to test."""

    test: DataTest
    parsed: ParsedTest | None = None
    forms: tuple[Queries, ...] = ()
    trouble: Trouble | None = None


@dataclass(frozen=True)
class DataTests:
    sandbox: Sandbox
    candidate: Candidate
    sides: Sides
    asked: tuple[Asked, ...]

    @classmethod
    def of(cls, sandbox: Sandbox, candidate: Candidate, sides: Sides) -> Self:
        """The model's tests, and those that would stop dbt at an overlaid ancestor."""
        above = sandbox.project.ancestors([sandbox.model.unique_id])
        nodes = [sandbox.model, *(node for node in candidate.others if node.unique_id in above)]
        own = [test for node in nodes[1:] for test in node.own_tests]
        readable = above | {sandbox.model.unique_id}
        tests = [*sandbox.model.tests, *(test for test in own if readable.issuperset(test.parents))]
        enabled = {test.unique_id: test for test in tests if test.enabled}
        return cls(
            sandbox, candidate, sides, tuple(_ask(t, sandbox, sides) for t in enabled.values())
        )

    @property
    def probes(self) -> list[Probe]:
        return [probe for each in self.asked for form in each.forms for probe in form.probes]

    def judge(self, answers: Answers) -> Evidence:
        evidence = Evidence()
        for each in self.asked:
            try:
                result = self._result(each, answers)
            except (QueryError, Inconclusive, NotRun) as trouble:
                evidence += self._troubled(each, trouble)
            else:
                evidence += self._judged(each.test, result)
        return evidence + self._coverage(evidence.tests)

    def _result(self, asked: Asked, answers: Answers) -> DataTestResult:
        if not asked.parsed:
            raise asked.trouble or AssertionError
        test, sandbox = asked.test, self.sandbox
        form = next((each for each in asked.forms if _saw_rows(each, answers)), asked.forms[-1])
        result = result_of(test, form, answers, sandbox)
        is_partial = not self.sides.is_whole and asked.parsed.reads_the_model
        if result.status == "pass" and not _saw_rows(form, answers):
            if form.excused:
                reason = (
                    "`landing_lag` excuses every row of it. Make the lag shorter than the window."
                )
                raise Inconclusive(Reason.TEST_SAW_NO_ROWS, reason)
            return result.model_copy(update={"message": _NO_ROWS})
        if result.status == "pass":
            return result
        if is_partial and not asked.parsed.is_window_safe:
            raise _ONLY_THE_WINDOW
        rows = [dict(row) for row in answer_to(form.verdict, answers).sample]
        older = [row.pop(OLDER_FAILURES) for row in rows if OLDER_FAILURES in row]
        shown = shown_by(asked.parsed.query, sandbox, self.candidate.fields.keys())
        details = {
            "only_newest_partition": int(older[0]) == 0 if older else None,
            "query": self._standing_alone(form.failing_rows),
            "sample": masked_sample(rows[: sandbox.policy.sandbox.sample_rows], shown),
        }
        return result.model_copy(update=details)

    def _standing_alone(self, query: Query) -> str:
        """With the temp tables as CTEs."""
        dialect = self.sandbox.dialect
        for table in reversed(self.sides.tables):
            query = Query.of(Query.of(table.sql, dialect).named(table.name, query), dialect)
        return str(query)

    def _judged(self, test: DataTest, result: DataTestResult) -> Evidence:
        evidence = Evidence(tests=(result,))
        if result.rows_excused:
            excused = counted(result.rows_excused, "row")
            evidence += Evidence.note(f"`landing_lag` excused {excused} from {title(test)}.")
        if result.status == "pass":
            return evidence
        return evidence + Evidence.of([data_test(self.sandbox, test, result)])

    def _troubled(self, asked: Asked, trouble: Trouble) -> Evidence:
        test, sandbox = asked.test, self.sandbox
        scope: Scope = asked.forms[0].scope if asked.forms else "model"
        result = DataTestResult(test=test.unique_id, name=test.name, scope=scope, status="error")
        is_too_dear = isinstance(trouble, Inconclusive) and trouble.code in _TOO_DEAR
        if is_too_dear and is_anothers(test, sandbox):
            trouble = NotRun("It reads all of the model that declares it, and is judged with that.")
        if isinstance(trouble, NotRun):
            not_run = result.model_copy(update={"status": "not_run", "message": str(trouble)})
            return Evidence(tests=(not_run,), notes=(f"{title(test)} was not run. {trouble}",))
        if isinstance(trouble, QueryError):
            overlaid = self.candidate.overlay.tables
            if not (lacks := parents.why_unreadable(sandbox, test.parents, overlaid)):
                words = error_text(trouble, sandbox.project.compiled.get(test.unique_id, ""))
                return self._judged(test, result.model_copy(update={"message": words}))
            trouble = Waiting(lacks)
        update = {"message": trouble.reason, "reason_code": trouble.code}
        if not isinstance(trouble, Waiting):
            reason = f"The test {title(test)} has no result. {trouble.reason}"
            trouble = Inconclusive(trouble.code, reason)
        return Evidence(tests=(result.model_copy(update=update),), doubts=(trouble,))

    def _coverage(self, results: Sequence[DataTestResult]) -> Evidence:
        """A test that looked at nothing blocks where no other stands in for it."""
        own = {test.unique_id for test in self.sandbox.model.tests}
        asked = [each for each in self.asked if each.test.unique_id in own]
        if not asked:
            return Evidence.doubt(Reason.NO_TESTS, "The model has no data test to run.")
        blind = {r.test: r for r in results if r.status == "not_run" or r.message == _NO_ROWS}
        looking = [each.test for each in asked if not each.parsed or each.parsed.reads_the_model]
        if not looking:
            return Evidence.doubt(Reason.NO_TESTS, "None of the model's data tests reads its rows.")
        for serving in (*_required(self.sandbox), looking) if blind else ():
            strict = [test for test in serving if test.severity == "error"] or serving
            if serving is looking and any(test.unique_id not in blind for test in looking):
                strict = [t for t in strict if t.unique_id not in blind or t.where] or looking
            if strict and all(test.unique_id in blind for test in strict):
                test, result = strict[0], blind[strict[0].unique_id]
                if result.status == "not_run":
                    reason = f"The test {title(test)} has no result. {result.message}"
                    return Evidence.doubt(Reason.TEST_READS_NO_CANDIDATE, reason)
                reason = f"The `where` of {title(test)} left no rows to test: {test.where}"
                return Evidence.doubt(Reason.TEST_SAW_NO_ROWS, reason)
        return Evidence()


def result_of(test: DataTest, form: Queries, answers: Answers, sandbox: Sandbox) -> DataTestResult:
    """dbt's verdict. Raises the trouble that its query met."""
    row = answer_to(form.verdict, answers).row
    if None in (row["failures"], row["warns"], row["errs"]):
        null = f"`{test.fail_calc}` is NULL, which dbt refuses. Wrap it in coalesce(…, 0)."
        raise QueryError(null, saw_data=False)
    details: dict[str, Any] = {"test": test.unique_id, "name": test.name, "scope": form.scope}
    if form.excused and isinstance(excused := answers.get(form.excused), Answer):
        details["rows_excused"] = excused.row["n"]
    errs = row["errs"] and test.severity == "error"
    if not errs and not row["warns"]:
        return DataTestResult(status="pass", failures=0, **details)
    failures = int(row["failures"])
    message = failure_text(test, failures, test.error_if if errs else test.warn_if)
    is_promoted = not errs and sandbox.project.flags.warning_fails_test
    message += " The project's `flags` make a warning an error." if is_promoted else ""
    return DataTestResult(
        status="fail" if errs or is_promoted else "warn",
        failures=failures,
        message=message,
        **details,
    )


@rule("sandbox")
def data_test(sandbox: Sandbox, test: DataTest, result: DataTestResult) -> Finding:
    """Each data test that `dbt build` would run on the model passes on what this code makes of
    production's inputs. Where dbt would warn, this is a warning.

    Tests of the production table speak of the code that built it, not of this commit.

    Run the test's query to see the rows, then correct the model or its upstream data.
    """
    did = {"fail": "fails", "warn": "warns", "error": "cannot run"}[result.status]
    rows = "the window" if result.scope == "window" else "the whole model"
    owner = sandbox.project.nodes.get(test.attached_to or "", sandbox.model)
    place = f"on {rows}" if owner.unique_id == sandbox.model.unique_id else f"on {owner.name}"
    return finding(
        data_test,
        f"The test {title(test)} {did} {place}. {result.message}",
        data_test_line(sandbox.project, sandbox.model, test),
        test.name,
        "warning" if result.status == "warn" else None,
        ("Only the newest partition fails.",) if result.only_newest_partition else (),
    )


def _ask(test: DataTest, sandbox: Sandbox, sides: Sides) -> Asked:
    try:
        if _is_excluded(test, sandbox):
            raise NotRun("`sandbox.exclude_tests` names it.")
        if test.attached_to not in (None, sandbox.model.unique_id) and lag_of(test, sandbox):
            raise NotRun("It has a `landing_lag`, so it is judged with the model that declares it.")
        parsed = parse_test(test, sandbox, sides.candidate)
        scopes: list[Scope] = ["model"]
        if parsed.reads_the_model and not sides.is_whole:
            scopes = ["window"]
        elif parsed.is_window_safe and sides.has_window:
            scopes = ["window", "model"] if test.where and not lag_of(test, sandbox) else ["window"]
        forms = tuple(queries_for(parsed, sandbox, sides.candidate, scope) for scope in scopes)
    except (QueryError, Inconclusive, NotRun) as trouble:
        return Asked(test, trouble=trouble)
    return Asked(test, parsed, forms)


def _is_excluded(test: DataTest, sandbox: Sandbox) -> bool:
    names = {
        test.name,
        test.unique_id,
        test.generic,
        test.package,
        test.generic_package,
        *test.tags,
    }
    names |= {f"{test.generic_package}.{test.generic}", *(f"tag:{tag}" for tag in test.tags)}
    is_named = not names.isdisjoint(sandbox.policy.sandbox.exclude_tests)
    return is_named and not any(test in serving for serving in _required(sandbox))


def _required(sandbox: Sandbox) -> Iterator[list[DataTest]]:
    """For each test that the model must have, those that could serve."""
    for serving in requirements(sandbox.model, sandbox.project, sandbox.policy.static):
        yield [test for test in serving if test.enabled]


def _saw_rows(form: Queries, answers: Answers) -> bool:
    if not form.rows_seen:
        return True
    return isinstance(seen := answers.get(form.rows_seen), Answer) and bool(seen.row["n"])
