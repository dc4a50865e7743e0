"""What today's rows say: whether a test would pass, and what to propose.

A test is written only if it passes, so that `dbt build` still does.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from certification_pipeline.compare.kinds import DATES, Kind, kind_of
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.samples import showable
from certification_pipeline.gates.static.coverage import Coverage
from certification_pipeline.gates.static.required_tests import statuses
from certification_pipeline.gates.static.subject import Subject
from certification_pipeline.overlay import error_text
from certification_pipeline.pipeline.fix.candidate import BareCandidate
from certification_pipeline.pipeline.fix.data_tests import Syntax
from certification_pipeline.pipeline.fix.draft import TESTS, Draft, YamlEdit
from certification_pipeline.project.nodes import Model
from certification_pipeline.sql import queries
from certification_pipeline.warehouses.base import Answer, Probe, QueryError
from certification_pipeline.warehouses.spelling import spelling_of
from certification_pipeline.words import counted, in_backticks

_MOST_VALUES = 20
_MOST_COMBINED = 6
_NAMES_A_KEY = re.compile(r"(?:^|_)(?:id|key|code|number|num|no|sk|pk|month|year)$", re.IGNORECASE)
_STAYS_TEXT = re.compile(r"[\w .,:/+&-]{0,100}")  # dbt puts it in Jinja and SQL unescaped

Key = tuple[str, ...]


@dataclass(frozen=True)
class _Question:
    about: str
    sql: str
    """With `{rows}` for the table."""
    settle: Callable[[Sequence[Answer]], None]
    """Takes the candidate's answer, and production's too if the model keeps its history."""


@dataclass
class Proposer:
    draft: Draft
    subject: Subject
    candidate: BareCandidate
    syntax: Syntax
    keyed: Mapping[str, Model]
    """For a column's lower-case name, the model whose whole grain it is."""
    is_private: Callable[[str], bool]
    """Whether a column's values are masked even if `sandbox.sample_columns` lists it."""
    accept: bool
    proposed_grain: Key = ()

    def ask_the_rows(self) -> None:
        candidate, questions = self.candidate, [*self._grain(), *self._statuses(), *self._parents()]
        if not questions:
            return
        tables = [candidate.table.name]
        if candidate.keeps_history:  # dbt tests rows that today's inputs may no longer give
            tables.append(queries.table(self.draft.model.relation, candidate.dialect))
        probes = [[Probe(q.sql.replace("{rows}", t), many=True) for t in tables] for q in questions]
        try:
            answers = candidate.run(candidate.table, (probe for each in probes for probe in each))
        except QueryError as error:
            raise candidate.parents.plus([self.draft.model.unique_id]).blame(error) from error
        for question, asked in zip(questions, probes, strict=True):
            found = [answers.get(probe) for probe in asked]
            if troubles := [each for each in found if not isinstance(each, Answer)]:
                self._unanswered(question, troubles[0])
            else:
                question.settle([each for each in found if isinstance(each, Answer)])

    def _unanswered(self, question: _Question, why: QueryError | Inconclusive | None) -> None:
        if not isinstance(why, QueryError):
            self.draft.trouble = "inconclusive"
        words = error_text(why, question.sql) if isinstance(why, QueryError) else why or ""
        self.draft.declined.append(f"{question.about}: the rows could not be read. {words}")

    def _grain(self) -> Iterator[_Question]:
        grain = self.draft.model.grain
        if "grain_tests" not in self.draft.rules or (grain and not self._tests_for(grain)):
            return
        if absent := [name for name in grain if not self.candidate.field(name)]:
            self.draft.declined.append(
                f"The grain's tests: the SQL returns no {in_backticks(absent)}."
            )
        elif keys := [grain] if grain else list(self._likely_keys()):
            counts = (
                f"COUNT({key}) AS whole_{n}, COUNT(DISTINCT {key}) AS unique_{n}"
                for n, key in enumerate(map(self._joined, keys))
            )
            sql = f"SELECT COUNT(*) AS n, {', '.join(counts)} FROM {{rows}}"
            settle = self._settle_tests if grain else partial(self._settle_grain, keys)
            yield _Question("The grain's tests" if grain else "A grain", sql, settle)

    def _settle_tests(self, answers: Sequence[Answer]) -> None:
        grain = self.draft.model.grain
        for answer, table in zip(answers, ("", " in production"), strict=False):
            rows, whole, unique = (answer.row[name] for name in ("n", "whole_0", "unique_0"))
            if unique < rows:
                repeats = f"{whole - unique:,} repeat {in_backticks(grain)}"
                self.draft.declined.append(
                    f"The grain's tests, which would fail: of {rows:,} rows{table},"
                    f" {repeats} and {rows - whole:,} have a null."
                )
                return
        self.draft.write("The grain's tests, which pass today.", *self._tests_for(grain))

    def _settle_grain(self, keys: Sequence[Key], answers: Sequence[Answer]) -> None:
        rows = max(answer.row["n"] for answer in answers)
        for n, key in enumerate(keys):
            if rows > 1 and all(each.row[f"unique_{n}"] == each.row["n"] for each in answers):
                words = f"The grain {in_backticks(key)}, and its tests: it is unique and never null"
                words += f" in today's {rows:,} rows."
                self.proposed_grain = key
                if self.accept:
                    self.draft.write_grain(key, words)
                    self.draft.edits += self._tests_for(key)
                else:
                    self.draft.proposed.append(words)
                return
        self.draft.declined.append(f"A grain: no likely key stands out in today's {rows:,} rows.")

    def _tests_for(self, grain: Key) -> list[YamlEdit]:
        """Those that the policy asks for and the model lacks. A weak one is left to a person."""
        edits, required = [], self.subject.settings.required_tests.grain
        for coverage in (Coverage(self.subject, name) for name in required):
            if coverage.family[0] == "not_null":
                edits += [
                    YamlEdit(TESTS, "not_null", name) for name in grain if not coverage.on(name)
                ]
            elif coverage.family[0] == "unique" and not coverage.on_exactly(grain):
                columns = [self.candidate.spelled(name) for name in grain]
                together = YamlEdit(
                    TESTS, self.syntax.unique_together(columns, self._joined(grain))
                )
                edits.append(together if grain[1:] else YamlEdit(TESTS, "unique", grain[0]))
        return edits

    def _likely_keys(self) -> Iterator[Key]:
        """The likeliest first. An amount may be unique by chance, so none is tried."""
        kinds = {field.name: self._kind(field.name) for field in self.candidate.fields}
        usable = {Kind.TEXT, Kind.INTEGER, Kind.OTHER, *DATES}
        ids = [n for n, kind in kinds.items() if kind in usable and _NAMES_A_KEY.search(n)]
        days = [name for name, kind in kinds.items() if kind is Kind.DATE and name not in ids]
        others = [n for n, k in kinds.items() if k in {Kind.TEXT, *DATES} and n not in ids + days]
        parts = [*ids, *days, *others][:_MOST_COMBINED]
        keys: list[Key] = [(name,) for name in (*ids, *days, *others)]
        keys += (key for size in (2, 3) for key in combinations(parts, size))
        yield from sorted(keys, key=lambda key: (len({*key} & {*others}), len(key)))

    def _statuses(self) -> Iterator[_Question]:
        for name in self._untested("status_tests", "accepted_values", list(statuses(self.subject))):
            column = self.candidate.spelled(name)
            sql = (
                f"SELECT {self._as_text(column)} AS seen, COUNT(*) AS n FROM {{rows}}"
                f" WHERE {column} IS NOT NULL GROUP BY 1 ORDER BY 1 LIMIT {_MOST_VALUES + 1}"
            )
            if self.is_private(name):
                self.draft.declined.append(f"Values for `{name}`: its values may not be shown.")
            else:
                yield _Question(f"Values for `{name}`", sql, partial(self._settle_status, name))

    def _settle_status(self, name: str, answers: Sequence[Answer]) -> None:
        counts = dict(sorted((row["seen"], row["n"]) for each in answers for row in each.rows))
        if not 0 < len(counts) <= _MOST_VALUES or not all(map(_STAYS_TEXT.fullmatch, counts)):
            why = f"it does not have from 1 to {_MOST_VALUES} plain values"
            self.draft.declined.append(f"Values for `{name}`: {why}.")
            return
        about = f"`accepted_values` for `{name}`: today's rows have"
        if name.lower() not in showable(replace(self.candidate.sandbox, model=self.draft.model)):
            # Nobody can agree to values unseen, and from the YAML they would reach a pull request.
            (self.draft.declined if self.accept else self.draft.proposed).append(
                f"{about} {counted(len(counts), 'masked value')}. To see and accept them, list"
                " the column in the policy's `sandbox.sample_columns`."
            )
            return
        arguments: dict[str, object] = {"values": list(counts)}
        if self._kind(name) in (Kind.INTEGER, Kind.BOOLEAN):
            arguments = {"values": list(map(json.loads, counts)), "quote": False}
        seen = ", ".join(f"`{value}` ({count:,})" for value, count in counts.items())
        words = f"{about} {seen}."
        self._propose(
            words, YamlEdit(TESTS, self.syntax.test("accepted_values", **arguments), name)
        )

    def _parents(self) -> Iterator[_Question]:
        model = self.draft.model
        shared = [field.name for field in self.candidate.fields if field.name.lower() in self.keyed]
        for name in self._untested("foreign_key_tests", "relationships", shared):
            parent = self.keyed[name.lower()]
            is_own_key = [name.lower()] == [each.lower() for each in model.grain]
            if parent.name == model.name or is_own_key:
                continue
            column = self.candidate.spelled(name)
            sql = (
                f"SELECT COUNT(c.{column}) AS n, COUNT(p.{column}) AS found FROM {{rows}} AS c"
                f" LEFT JOIN (SELECT DISTINCT {column} FROM {self.candidate.table_of(parent)}) AS p"
                f" ON c.{column} = p.{column}"
            )
            settle = partial(self._settle_parent, name, parent)
            yield _Question(f"A parent for `{name}`", sql, settle)

    def _settle_parent(self, name: str, parent: Model, answers: Sequence[Answer]) -> None:
        if (name,) == self.proposed_grain:
            return
        rows = max(answer.row["n"] for answer in answers)
        about = f"`relationships` from `{name}` to {parent.name}, whose grain it is"
        if orphans := max(answer.row["n"] - answer.row["found"] for answer in answers):
            self.draft.declined.append(f"{about}: {orphans:,} of {rows:,} rows find no parent.")
            return
        field = self.candidate.spelled(name)
        test = self.syntax.test("relationships", to=f"ref('{parent.name}')", field=field)
        self._propose(f"{about}: all {rows:,} rows find their parent.", YamlEdit(TESTS, test, name))

    def _untested(self, rule: str, test: str, columns: Sequence[str]) -> list[str]:
        coverage = Coverage(self.subject, test)
        returned = filter(self.candidate.field, columns if rule in self.draft.rules else ())
        return [name for name in returned if not coverage.on(name)]

    def _propose(self, words: str, edit: YamlEdit) -> None:
        if self.accept:
            self.draft.write(words, edit)
        else:
            self.draft.proposed.append(words)

    def _joined(self, key: Key) -> str:
        """Null if any part is."""
        columns = [self.candidate.spelled(name) for name in key]
        return " || '|' || ".join(map(self._as_text, columns)) if key[1:] else columns[0]

    def _as_text(self, column: str) -> str:
        return f"cast({column} as {spelling_of(self.candidate.dialect).text.lower()})"

    def _kind(self, name: str) -> Kind:
        field = self.candidate.field(name)
        return kind_of(field.type, self.candidate.dialect) if field else Kind.OTHER
