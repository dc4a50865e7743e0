"""dbt's unit tests. dbt inlines the fixtures, so they read no table and cost nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence, finding
from certification_pipeline.overlay import error_text
from certification_pipeline.project.nodes import CompiledUnitTest, CompileFailure, Model, UnitTest
from certification_pipeline.project.yaml_lines import unit_test_line
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding
from certification_pipeline.report.sandbox import DataTestResult, Rows
from certification_pipeline.rules import rule
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.sql.queries import Query, quoted
from certification_pipeline.warehouses.base import PREFIX, Answers, Probe, QueryError, answer_to
from certification_pipeline.words import counted

MAX_ROWS = 20_000
"""Expected and actual rows together."""

_ROWS_SHOWN = 20
_IS_EXPECTED = f"{PREFIX}expected"

_Row = tuple[str | None, ...]


@dataclass(frozen=True)
class UnitTests:
    sandbox: Sandbox
    asked: Sequence[tuple[Model, UnitTest, Probe | QueryError | Inconclusive]]

    @classmethod
    def of(cls, sandbox: Sandbox, candidate: Candidate) -> Self:
        """The model's, those of the ephemeral models in it, and those of overlaid ancestors."""
        project = sandbox.project
        above = project.ancestors([sandbox.model.unique_id])
        overlaid = [n for n in candidate.others if isinstance(n, Model) and n.unique_id in above]
        models = [sandbox.model, *project.inlined_parents(sandbox.model.parents), *overlaid]
        tests = [(model, test) for model in models for test in model.unit_tests if test.enabled]
        return cls(sandbox, [(model, test, _probe(test, sandbox)) for model, test in tests])

    @property
    def probes(self) -> list[Probe]:
        return [probe for _, _, probe in self.asked if isinstance(probe, Probe)]

    def judge(self, answers: Answers) -> Evidence:
        evidence = Evidence()
        for model, test, probe in self.asked:
            result = _result(test, probe, answers)
            evidence += Evidence(tests=(result,))
            if code := Reason.of(result.reason_code):
                reason = f"The unit test {test.name} has no result. {result.message}"
                evidence += Evidence.doubt(code, reason)
            elif result.status != "pass":
                evidence += Evidence.of([unit_test(self.sandbox, model, test, result)])
        return evidence


@rule("sandbox")
def unit_test(sandbox: Sandbox, model: Model, test: UnitTest, result: DataTestResult) -> Finding:
    """Each of the model's dbt unit tests passes.

    A unit test states a business rule in rows, and `dbt build` refuses a model that breaks one.

    Correct the model. Change the expected rows only if the rule itself has changed.
    """
    did = "fails" if result.status == "fail" else "cannot run"
    of = "" if model.unique_id == sandbox.model.unique_id else f" of {model.label}"
    message = f"The unit test {test.name}{of} {did}. {result.message}"
    return finding(unit_test, message, unit_test_line(sandbox.project, test), test.name)


def _probe(test: UnitTest, sandbox: Sandbox) -> Probe | QueryError | Inconclusive:
    missing = CompileFailure("not_compiled", "it was not asked to")
    compiled = sandbox.project.unit_tests.get(test.unique_id, missing)
    if isinstance(compiled, CompiledUnitTest):
        try:
            return Probe(_both_sides(compiled, sandbox.dialect), many=True)
        except UnparsedSql as error:
            return QueryError(f"Its SQL cannot be read: {error}.", saw_data=False)
    if compiled.kind == "own_code":
        return QueryError(f"dbt cannot compile it: {compiled.message}", saw_data=False)
    return Inconclusive(Reason.NOT_COMPILED, f"dbt did not compile it: {compiled.message}")


def _both_sides(test: CompiledUnitTest, dialect: str) -> str:
    """As in dbt, one union gives the expected and the actual values the same types."""
    columns = ", ".join(quoted(name, dialect) for name in test.columns or ()) or "*"
    actual, expected = (Query.of(sql, dialect) for sql in (test.sql, test.expected_sql))
    actual = actual.select(f"FALSE AS {_IS_EXPECTED}, {columns}", f"AS {PREFIX}rows")
    expected = expected.select(f"TRUE AS {_IS_EXPECTED}, {columns}", f"AS {PREFIX}rows")
    return str(actual.then(f"UNION ALL\n{expected}\nLIMIT {MAX_ROWS + 1}"))


def _result(
    test: UnitTest, probe: Probe | QueryError | Inconclusive, answers: Answers
) -> DataTestResult:
    result = DataTestResult(test=test.unique_id, name=test.name, kind="unit", status="error")
    try:
        if not isinstance(probe, Probe):
            raise probe
        if len((answer := answer_to(probe, answers)).rows) > MAX_ROWS:
            raise Inconclusive(Reason.RESOURCES_EXCEEDED, f"It has over {MAX_ROWS:,} rows.")
    except Inconclusive as doubt:
        return result.model_copy(update={"message": doubt.reason, "reason_code": doubt.code})
    except QueryError as error:
        error.saw_data = False  # its rows are the fixtures'
        return result.model_copy(update={"message": error_text(error, "")})
    columns = tuple(name for row in answer.rows[:1] for name in row if name != _IS_EXPECTED)
    sides: dict[bool, Counter[_Row]] = {True: Counter(), False: Counter()}
    for row in answer.rows:
        cells = tuple(None if row[name] is None else str(row[name]) for name in columns)
        sides[bool(row[_IS_EXPECTED])][cells] += 1
    lacking, surplus = sides[True] - sides[False], sides[False] - sides[True]
    if not lacking and not surplus:
        return result.model_copy(update={"status": "pass", "failures": 0})
    message = (
        f"Of {counted(sides[True].total(), 'expected row')}, the model lacks {lacking.total():,},"
        f" and it returns {counted(surplus.total(), 'other')}."
    )
    rows = {
        "expected": _rows(columns, lacking.elements()),
        "actual": _rows(columns, surplus.elements()),
    }
    return result.model_copy(update={"status": "fail", "failures": 1, "message": message, **rows})


def _rows(columns: tuple[str, ...], rows: Iterable[_Row]) -> Rows:
    ordered = sorted(rows, key=lambda row: [cell or "" for cell in row])
    return Rows(columns=columns, rows=tuple(ordered[:_ROWS_SHOWN]))
