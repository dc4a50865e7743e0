"""One mistake in one model: where its author would make it, and the project once it is made."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from certification_pipeline.pipeline.mutate.mutants.lines import lines_of_tokens
from certification_pipeline.pipeline.mutate.mutants.operators import OPERATORS, Types
from certification_pipeline.pipeline.mutate.mutants.tokens import (
    INLINED,
    NOWHERE,
    Mistake,
    Tokenized,
    matching_tokens,
    tokenized,
)
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import CompiledUnitTest, Model
from certification_pipeline.redaction import MASK
from certification_pipeline.sql.redirect import cte_named

_LITERAL = re.compile(r"'(?:[^']|'')*'|\b\d[\d.]*")
_WORD_BEFORE = re.compile(r"[\w.]*\W*\Z")
_WORD_AFTER = re.compile(r"\W*[\w.]*")


@dataclass(frozen=True)
class Mutant:
    model: Model
    code: Tokenized
    mistake: Mistake
    operator: str
    wanted_test: str
    lines: range
    """Of the model's file."""
    original: str
    mutated: str

    def planted_in(self, project: Project) -> Project:
        """In the model's SQL, in its unit tests, and wherever dbt inlines it."""
        name = self.model.relation.identifier
        compiled = {
            key: self._carried(sql, name) if INLINED + name in sql else sql
            for key, sql in project.compiled.items()
        }
        compiled[self.model.unique_id] = self.code.edited(self.mistake)
        unit_tests = dict(project.unit_tests)
        for key in (test.unique_id for test in self.model.unit_tests):
            if isinstance(test := unit_tests.get(key), CompiledUnitTest):
                unit_tests[key] = replace(test, sql=self._carried(test.sql, None))
        return replace(project, compiled=compiled, unit_tests=unit_tests)

    def _carried(self, sql: str, inlined: str | None) -> str:
        """Other SQL that holds this model's, with the same mistake.

        It is unchanged if it lacks that code, as where a unit test overrides the macro.
        """
        other, mistake = tokenized(sql, self.code.dialect), self.mistake
        same = matching_tokens(self.code, other, inlined)
        span, kept = _moved(mistake.span, same), _moved(mistake.kept, same)
        if not span or bool(kept) != bool(mistake.kept) or same.keys().isdisjoint(mistake.span):
            return sql
        return other.edited(mistake._replace(span=span, kept=kept))


def mutants_of(
    model: Model, project: Project, dialect: str, types: Types, marked: str | None
) -> Iterator[Mutant]:
    """Of its own SQL, without its ephemeral parents. Raises `UnparsedSql`.

    `marked` is as `lines_of_tokens` takes it.
    """
    code = tokenized(project.compiled[model.unique_id], dialect)
    written = lines_of_tokens(code, model.raw_sql, marked)
    free = set(code.own).difference(*_recursive_ctes(code))
    seen = set()

    for operator in OPERATORS:
        for mistake in operator(code, types):
            if not mistake.span or mistake.span.start not in free:
                continue
            said = _in_context(code, mistake)
            if said[0].lower() == said[1].lower() or (mistake.span, said) in seen:
                continue
            seen.add((mistake.span, said))
            first, last = written[mistake.span[0]], written[mistake.span[-1]]
            lines = range(first.start, max(first.stop, last.stop))
            # What dbt read from production while it compiled may now be a literal.
            was_read = model.unique_id in project.queried and any(
                literal not in model.raw_sql for literal in _LITERAL.findall(said[0])
            )
            old, new = (project.mask(_LITERAL.sub(MASK, s) if was_read else s) for s in said)
            name, wanted = operator.__name__, operator.__doc__ or ""
            yield Mutant(model, code, mistake, name, wanted, lines, old, new)


def in_turn(mutants: Iterable[Mutant]) -> list[Mutant]:
    """One of each operator, then a second of each, so that any first few are a fair sample.

    Within an operator the mistake's own words decide, so a change elsewhere keeps the order.
    """
    turns = Counter[str]()

    def turn(mutant: Mutant) -> int:
        turns[mutant.operator] += 1
        return turns[mutant.operator]

    def shuffled(mutant: Mutant) -> bytes:
        return hashlib.sha256(f"{mutant.original} {mutant.mutated}".encode()).digest()

    return sorted(sorted(mutants, key=shuffled), key=turn)


def _in_context(code: Tokenized, mistake: Mistake) -> tuple[str, str]:
    """The text before and after, with enough of its line to be found only once in it."""
    place, sql = code.place(mistake.span), code.sql
    left, right = sql[: place.start].rpartition("\n")[2], sql[place.stop :].partition("\n")[0]
    old, before, after = sql[place], "", ""
    line = left + old + right
    while (left or right) and _is_vague(before + old + after, line):
        if left:
            word = _WORD_BEFORE.findall(left)[0]
            left, before = left.removesuffix(word), word + before
        else:
            word = _WORD_AFTER.findall(right)[0]
            right, after = right.removeprefix(word), after + word
    return (before + old + after).strip(), (before + code.replacement(mistake) + after).strip()


def _is_vague(text: str, line: str) -> bool:
    return text.isdigit() or line.find(text) != line.rfind(text)


def _recursive_ctes(code: Tokenized) -> Iterator[range]:
    """A mistake in one could keep it from ever ending."""
    for cte in code.tree.find_all(exp.CTE):
        is_recursive = any(cte_named(table) is cte for table in cte.find_all(exp.Table))
        if is_recursive and (name := code.token_of(cte.args["alias"].this)):
            start = code.closing(name.stop) + 1 if cte.alias_column_names else name.stop
            opening = next(
                at for at in range(start, len(code.tokens)) if code.tokens[at].text == "("
            )
            yield range(opening, code.closing(opening))


def _moved(span: range, same: dict[int, int]) -> range:
    """An end that has no match, such as an overridden var, is found by its neighbour."""
    starts = [same[at] + span.start - at for at in (span.start, span.start - 1) if at in same]
    stops = [same[at] + span.stop - at for at in (span.stop - 1, span.stop) if at in same]
    return range(starts[0], stops[0]) if span and starts and stops else NOWHERE
