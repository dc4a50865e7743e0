"""Builds the candidate and puts every question to it: on the window, then on the whole model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox import data_tests
from certification_pipeline.gates.sandbox.candidate import (
    Candidate,
    constraint_inquiries,
    does_not_build,
    table_of,
)
from certification_pipeline.gates.sandbox.comparison import Comparer
from certification_pipeline.gates.sandbox.data_tests import Outcome
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.probes import Probes, ReadTest, probes_for, read_test
from certification_pipeline.gates.sandbox.production import grain_inquiries
from certification_pipeline.gates.sandbox.trial import Inquiry, Trial, answer_to, error_text
from certification_pipeline.project.nodes import DataTest
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Scope
from certification_pipeline.sql.queries import Query, filtered
from certification_pipeline.warehouses.base import (
    CANDIDATE,
    Answer,
    Answers,
    Plan,
    Probe,
    QueryError,
)

_DRY_RUN = Inconclusive(
    Reason.DRY_RUN, "Nothing was run. A dry run counts the window back from today."
)


@dataclass
class Examination:
    trial: Trial
    candidate: Candidate
    extent: Extent
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def conduct(self, tests: Sequence[DataTest]) -> None:
        trial, window = self.trial, self.extent.window
        readable = [read for test in tests if (read := self._read(test))]
        # Where nothing is billed, there is no gain in trying the window first.
        whole = not window or not (trial.warehouse.bills or all(r.is_window_safe for r in readable))
        only = window if whole else None
        rows = filtered(CANDIDATE, only)
        comparer = Comparer.of(trial, self.candidate.fields, rows, self.extent)
        inquiries = [
            Inquiry(Probe(f"SELECT COUNT(*) AS n FROM {rows}"), self._count_rows, "its rows"),
            *constraint_inquiries(trial, self.candidate),
            *grain_inquiries(trial, self.candidate, self.extent),
        ]
        probes = [inquiry.probe for inquiry in inquiries]
        probes += [comparer.candidate, comparer.production] if comparer else []

        answers = self._run(readable, probes, whole=whole, only=only)
        for inquiry in inquiries:
            self._hear(inquiry, answers)
        if comparer:
            trial.seen.evidence["comparison"] = comparer.comparison(answers)
        if trial.seen.evidence.get("rows") == 0:
            # On no rows a pass says nothing.
            tests = [t for t in tests if self.outcomes[t.unique_id].result.status != "pass"]
            tests = [t for t in tests if self.outcomes[t.unique_id].result.scope == "model"]
        elif undecided := [read for read in readable if self._is_undecided(read)]:
            self._run_again(undecided)
        data_tests.record(trial, tests, self.outcomes)

    def _is_undecided(self, read: ReadTest) -> bool:
        """Whether the window itself may be why the test did not pass."""
        outcome = self.outcomes[read.test.unique_id]
        if outcome.result.scope == "model" or outcome.result.reason_code:
            return False
        return outcome.saw_no_rows or not (read.is_window_safe or outcome.result.status == "pass")

    def _run_again(self, tests: Sequence[ReadTest]) -> None:
        try:
            self._run(tests, (), whole=True, only=None)
        except Inconclusive as refusal:
            reason = f"Only the whole model can decide it, and that did not run. {refusal.reason}"
            for read in tests:
                self._trouble(read.test, Inconclusive(refusal.code, reason))

    def _run(
        self, tests: Sequence[ReadTest], others: Iterable[Probe], *, whole: bool, only: str | None
    ) -> Answers:
        """Builds the whole model or its window. Tests that can, read `only` some of its rows."""
        built = self.candidate.query.where(None if whole else self.extent.window)
        asked: list[tuple[ReadTest, Probes, Scope]] = []
        for read in tests:
            rows = only if read.is_window_safe else None
            try:
                probes = probes_for(read, self.trial, self.extent, rows)
            except (QueryError, Inconclusive) as trouble:
                self._trouble(read.test, trouble)
            else:
                asked.append((read, probes, "model" if whole and not rows else "window"))
        answers = self._ask(built, [*(p for _, probes, _ in asked for p in probes.all), *others])
        for read, probes, scope in asked:
            self.outcomes[read.test.unique_id] = data_tests.outcome_of(
                read, probes, answers, self.trial, self.candidate, built, scope
            )
        return answers

    def _ask(self, built: Query, probes: Sequence[Probe]) -> Answers:
        plan = Plan(
            (table_of(self.trial, built, self.candidate.contract),), tuple(dict.fromkeys(probes))
        )
        try:
            if self.trial.run.dry_run:
                self.trial.session.preview(plan)
                raise _DRY_RUN
            return self.trial.session.run(plan)
        except QueryError as error:
            raise does_not_build(self.trial, error) from None

    def _read(self, test: DataTest) -> ReadTest | None:
        try:
            return read_test(test, self.trial)
        except (QueryError, Inconclusive) as trouble:
            self._trouble(test, trouble)
            return None

    def _trouble(self, test: DataTest, trouble: QueryError | Inconclusive) -> None:
        self.outcomes[test.unique_id] = data_tests.troubled(test, trouble, self.trial)

    def _hear(self, inquiry: Inquiry, answers: Answers) -> None:
        answer = answer_to(inquiry.probe, answers)
        if isinstance(answer, Answer):
            inquiry.hear(answer)
        elif isinstance(answer, Inconclusive):
            self.trial.seen.doubts.append(answer)
        else:
            reason = f"The check of {inquiry.about} failed: {error_text(answer, inquiry.probe.sql)}"
            self.trial.seen.doubts.append(Inconclusive(Reason.WAREHOUSE_ERROR, reason))

    def _count_rows(self, answer: Answer) -> None:
        self.trial.seen.evidence["rows"] = answer.row["n"]
        if not answer.row["n"]:
            where = " in the window" if self.extent.window else ""
            reason = f"The model returns no rows{where}, so its tests prove nothing."
            self.trial.seen.doubts.append(Inconclusive(Reason.NO_ROWS, reason))
