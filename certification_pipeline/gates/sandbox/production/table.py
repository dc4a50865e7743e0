"""The table that people read: whether it has rows, holds its grain and passes the tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence, finding, required
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.rows import (
    KEY_ROWS,
    absent_from_grain,
    bad_keys,
    keys_text,
)
from certification_pipeline.gates.sandbox.samples import showable
from certification_pipeline.gates.sandbox.sides import Side
from certification_pipeline.gates.sandbox.testing.data_tests import DataTests, result_of
from certification_pipeline.gates.sandbox.testing.queries import Queries, queries_for
from certification_pipeline.gates.sandbox.testing.words import title
from certification_pipeline.project.nodes import DataTest
from certification_pipeline.project.yaml_lines import Location, data_test_line
from certification_pipeline.redaction import masked_sample
from certification_pipeline.report import Finding, Severity
from certification_pipeline.report.claims import ClaimState
from certification_pipeline.report.sandbox import DataTestResult, Scope
from certification_pipeline.rules import rule
from certification_pipeline.warehouses.base import Answers, Probe, QueryError

_BEHIND = "It reads another table, and inputs have arrived since the build."


@dataclass(frozen=True)
class Production:
    sandbox: Sandbox
    any_row: Probe
    bad_keys: Probe | None
    tests: Sequence[tuple[DataTest, Queries]]

    @classmethod
    def of(cls, sandbox: Sandbox, side: Side, extent: Extent, tests: DataTests) -> Self:
        rows = side.whole if extent.newest is None else side.window
        first = f"(SELECT 1 AS one FROM {rows} AS certify__table LIMIT 1)"
        any_row = Probe(f"SELECT COUNT(*) AS n FROM {first} AS first")
        has_grain = sandbox.model.grain and not absent_from_grain(sandbox, side.fields)
        forms = []
        for asked in tests.asked:
            if asked.parsed and asked.parsed.reads_the_model:
                is_windowed = asked.parsed.is_window_safe and tests.sides.has_window
                scope: Scope = "window" if is_windowed else "model"
                form = queries_for(asked.parsed, sandbox, side, scope)
                # Where only the window of the model fits the cap, all of the table may not.
                optional = form.verdict.optional or not (is_windowed or tests.sides.is_whole)
                verdict = Probe(form.verdict.sql, optional=optional)
                forms.append((asked.test, replace(form, verdict=verdict, excused=None)))
        return cls(sandbox, any_row, bad_keys(sandbox, side, extent) if has_grain else None, forms)

    @property
    def probes(self) -> list[Probe]:
        own = [probe for probe in (self.any_row, self.bad_keys) if probe]
        return [*own, *(form.verdict for _, form in self.tests)]

    def is_empty(self, answers: Answers) -> bool:
        return not required(self.any_row, answers, "the production table").row["n"]

    def judge_grain(self, answers: Answers, code_has_bad_keys: bool) -> Evidence:
        if not self.bad_keys:
            return Evidence()
        answer = required(self.bad_keys, answers, "production's grain")
        if not answer.row["n"]:
            return Evidence(claims={"production_grain": "held"})
        return Evidence(
            findings=(production_grain(self.sandbox, answer.row["n"], code_has_bad_keys),),
            claims={"production_grain": "broken"},
            production_sample=masked_sample(answer.sample, {KEY_ROWS, *showable(self.sandbox)}),
        )

    def judge_tests(
        self, answers: Answers, on_candidate: Mapping[str, DataTestResult], *, is_behind: bool
    ) -> Evidence:
        """`is_behind` says that the table is sound, and its inputs have moved since its build."""
        evidence, states = Evidence(), set[ClaimState]()
        for test, form in self.tests:
            try:
                result = result_of(test, form, answers, self.sandbox)
            except (QueryError, Inconclusive) as trouble:
                states.add("unchecked")
                if isinstance(trouble, Inconclusive) and not form.verdict.optional:
                    evidence += Evidence(doubts=(trouble,))
                elif on_candidate[test.unique_id].status != "error":
                    evidence += Evidence.note(f"{title(test)} could not be run on production.")
                continue
            if result.status == "fail" and is_behind and _ties_out(test):
                states.add("unchecked")
                result = result.model_copy(update={"status": "warn", "message": _BEHIND})
            states.add("broken" if result.status == "fail" else "held")
            # Where the candidate has the same fault, the code is to blame, and has been.
            if result.status not in ("pass", on_candidate[test.unique_id].status):
                query = str(form.failing_rows)
                evidence += Evidence.of([production_test(self.sandbox, test, result, query)])
        worst_first: tuple[ClaimState, ...] = ("broken", "unchecked", "held")
        worst = next((state for state in worst_first if state in states), None)
        return evidence + Evidence(claims={"production_tests": worst}) if worst else evidence


def _ties_out(test: DataTest) -> bool:
    """It holds the table to another, which may have been loaded since. That orphans no row."""
    return len(set(test.parents)) > 1 and test.generic != "relationships"


def about_production(
    check: Callable[..., object], sandbox: Sandbox, problem: str, remedy: str | None = None
) -> Finding:
    """A rehearsal is about the code, which cannot mend the table, so there it is a warning."""
    name = str(sandbox.model.relation)
    severity: Severity | None = None if sandbox.run.certifies else "warning"
    message = f"The production table {name} {problem}"
    return finding(check, message, Location(sandbox.model.path), name, severity, remedy=remedy)


@rule("sandbox")
def production_empty(sandbox: Sandbox) -> Finding:
    """The production table has rows if the candidate has. In a rehearsal this is only a warning.

    An empty table passes every test.

    Rebuild the table with `dbt run --full-refresh`, and find out what emptied it.
    """
    return about_production(production_empty, sandbox, "has no rows, and this code gives some.")


@rule("sandbox")
def production_grain(sandbox: Sandbox, keys: int, code_has_them: bool) -> Finding:
    """No key of the production table's window is null, or appears twice in the table. In a
    rehearsal this is only a warning.

    People read the table, not the code. An incremental run can duplicate rows that a full refresh
    would not.

    Rebuild the table with `dbt run --full-refresh`.
    """
    has = f"has {keys_text(sandbox, keys)}."
    if code_has_them:
        remedy = "Correct the model or its upstream data, then rebuild the table."
        return about_production(production_grain, sandbox, f"{has} So has the candidate.", remedy)
    return about_production(production_grain, sandbox, f"{has} Production is wrong, not this code.")


@rule("sandbox")
def production_test(
    sandbox: Sandbox, test: DataTest, result: DataTestResult, query: str
) -> Finding:
    """The model's data tests pass on the production table too, in the same window. In a rehearsal,
    where dbt would warn, and where a tie-out sees inputs that arrived after the build, this is only
    a warning.

    The table may have been built from other inputs, or edited since.

    Run the query to see the rows. If the code is right, rebuild the table.
    """
    did = "fails" if result.status == "fail" else "warns"
    blocks = result.status == "fail" and sandbox.run.certifies
    return finding(
        production_test,
        f"The test {title(test)} {did} on the production table. {result.message}",
        data_test_line(sandbox.project, sandbox.model, test),
        test.name,
        None if blocks else "warning",
        [" ".join(query.split()) if "--" not in query else query],
    )
