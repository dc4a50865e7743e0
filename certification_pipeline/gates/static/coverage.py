"""Whether a model has a required test where it must, and whether that test counts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from sqlglot import exp

from certification_pipeline.gates.static.expressions import parse_expression
from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.gates.static.weak_tests import weakness_of
from certification_pipeline.project.nodes import DataTest
from certification_pipeline.project.yaml_lines import Location, data_test_line

_FAMILIES = (
    (
        "unique",
        "unique_combination_of_columns",
        "expect_column_values_to_be_unique",
        "expect_compound_columns_to_be_unique",
    ),
    ("not_null", "expect_column_values_to_not_be_null"),
    ("relationships", "relationships_where"),
    ("accepted_values", "expect_column_values_to_be_in_set"),
)
"""Tests of dbt, dbt_utils and dbt_expectations that prove the same, led by dbt's own."""

_JOINS_COLUMNS = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Paren, exp.Tuple),
    *(exp.DPipe, exp.Concat, exp.ConcatWs, exp.Cast, exp.DataType, exp.Coalesce),
)


class Coverage:
    """A model's tests of one required kind."""

    def __init__(self, subject: Subject, required: str) -> None:
        self.subject = subject
        self.required = _bare(required)
        self.family = next((f for f in _FAMILIES if self.required in f), (self.required,))

    @property
    def keys(self) -> list[tuple[str, ...]]:
        """The plain columns that each of its tests is on."""
        tests = (test for test in self._tests if test.columns)
        return [t.columns for t in tests if self._key(t) == set(map(str.lower, t.columns))]

    def on(self, column: str) -> list[DataTest]:
        if self.family[0] == "unique":  # a unique combination says nothing of one of its columns
            return self.on_exactly([column])
        return self._by_column.get(column.lower(), [])

    def on_exactly(self, columns: Sequence[str]) -> list[DataTest]:
        return [test for test in self._tests if self._key(test) == set(map(str.lower, columns))]

    def of(self, column: str, role: str, fix: str | None = None) -> Iterator[Breach]:
        if tests := self.on(column):
            yield from self._judge(tests, column)
        else:
            yield Breach(
                f"`{column}` {role} and has no `{self.required}` test.",
                self.subject.at_column(column),
                column,
                f"Add `{self.required}` to the column's `data_tests`.",
                fix=fix,
            )

    def of_model(self) -> Iterator[Breach]:
        label = self.subject.model.label
        if self._tests:
            yield from self._judge(self._tests, label)
        else:
            yield Breach(f"{label} has no `{self.required}` test.", self.subject.at("data_tests"))

    def of_exactly(self, grain: Sequence[str], fix: str | None = None) -> Iterator[Breach]:
        name = ", ".join(grain)
        if tests := self.on_exactly(grain):
            yield from self._judge(tests, name)
            return
        keys = map(self._key, self._tests)
        lone = len(grain) == 1
        fitting = "unique" if lone else "unique_combination_of_columns"
        wanted = fitting if self.family[0] == "unique" else self.required
        yield Breach(
            f"No uniqueness test is on exactly the grain ({name}).",
            self.subject.at_column(name) if lone else self.subject.at("data_tests"),
            name,
            f"Add `{wanted}` on exactly ({name}), or correct the declared grain.",
            tuple(f"There is one on ({', '.join(sorted(key))})." for key in keys if key),
            fix=fix,
        )

    def _judge(self, tests: list[DataTest], name: str) -> Iterator[Breach]:
        """The strongest of the tests decides."""
        weak = []
        for test in tests:
            weakness = weakness_of(
                test, self.family[0], test.generic not in self.family, self.subject
            )
            if weakness is None:
                return
            weak.append((test, weakness))
        test, weakness = min(weak, key=lambda pair: pair[1].disqualifies)
        title = f"The `{test.generic}` test on `{name}`"
        if weakness.disqualifies:
            message = f"{title} does not count: {weakness.reason}."
            remedy = "Configure the test so that a single bad row fails it."
            yield Breach(message, self._at(test), name, remedy)
        else:
            message = f"{title} may miss bad rows: {weakness.reason}."
            remedy = "Make sure that this is meant, or add a test without it."
            yield Breach(message, self._at(test), name, remedy, is_caution=True)

    def _at(self, test: DataTest) -> Location:
        return data_test_line(self.subject.project, self.subject.model, test)

    @cached_property
    def _tests(self) -> list[DataTest]:
        accepted = set(self.family)
        for name, aliases in self.subject.settings.test_aliases.items():
            if _bare(name) in self.family:
                accepted.update(map(_bare, aliases))
        return [test for test in self.subject.model.own_tests if test.generic in accepted]

    @cached_property
    def _by_column(self) -> dict[str, list[DataTest]]:
        tests = defaultdict(list)
        for test in self._tests:
            for column in test.columns:
                tests[column.lower()].append(test)
        return tests

    def _key(self, test: DataTest) -> set[str]:
        """The columns of a uniqueness test, also where it is on `a || '-' || b`."""
        key: set[str] = set()
        for text in test.columns:
            is_expression = ("(" in text or "||" in text) and not self.subject.model.column(text)
            joined = parse_expression(text, self.subject.dialect) if is_expression else None
            if joined and all(isinstance(node, _JOINS_COLUMNS) for node in joined.walk()):
                key.update(column.name.lower() for column in joined.find_all(exp.Column))
            else:
                key.add(text.lower())
        return key


def _bare(test_name: str) -> str:
    return test_name.rpartition(".")[2]
