"""Asks dbt for one node after another, and adds the answers to a project."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any

import msgspec

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.dbt import Columns, Connection, DbtError
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import (
    CompiledUnitTest,
    CompileFailure,
    Hooks,
    Model,
    Node,
    Relation,
)
from certification_pipeline.project.seeds import seed_query


class _Seed(msgspec.Struct):
    columns: list[tuple[str, str]]
    rows: list[list[str]]


class _Answer(msgspec.Struct):
    sql: str | None = None
    seed: _Seed | None = None
    unit_test: CompiledUnitTest | None = None
    hooks: Hooks | None = None
    failure: CompileFailure | None = None
    queried: bool = False
    inspected: tuple[tuple[str | None, str | None, str], ...] = ()


@dataclass
class Compilation:
    """One that fails does not stop the others."""

    project: Project
    ask: Callable[..., Mapping[str, Any]]
    """Takes the node whose vars apply, and a request for the dbt process."""
    connection: Connection | None
    columns: Columns

    def __post_init__(self) -> None:
        self._answers: dict[str, _Answer] = {}
        self._incremental: dict[str, _Answer] = {}

    def add_nodes(self, unique_ids: Iterable[str]) -> None:
        nodes = self.project.nodes
        for node in (nodes[key] for key in dict.fromkeys(unique_ids)):
            ancestors = self.project.ancestors([node.unique_id])
            for each in (*(nodes[key] for key in sorted(ancestors) if key in nodes), node):
                is_sql = isinstance(each, Model) and each.language == "sql"
                wanted = is_sql or (each is node and node.kind == "seed")
                if wanted and each.unique_id not in self._answers:
                    self._answers[each.unique_id] = self._compile(each.unique_id, each, node)
            if isinstance(node, Model) and node.is_incremental and node.language == "sql":
                answer = self._compile(node.unique_id, node, node, incremental=True)
                self._incremental[node.unique_id] = answer

    def add_tests(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            unit_tests = node.unit_tests if isinstance(node, Model) else ()
            for test in node.tests + unit_tests:
                if test.enabled and test.unique_id not in self._answers:
                    self._answers[test.unique_id] = self._compile(test.unique_id, node, node)

    def result(self, explain: Callable[[CompileFailure], CompileFailure]) -> Project:
        """What an earlier step said of a node is replaced."""
        old, forms = self.project, self._incremental
        units = {k: a for k, a in self._answers.items() if k.startswith("unit_test.")}
        others = {k: a for k, a in self._answers.items() if k not in units}

        def failure(answer: _Answer) -> CompileFailure | None:
            return answer.failure and explain(answer.failure)

        def relations(answer: _Answer) -> frozenset[Relation] | None:
            return frozenset(Relation(*parts) for parts in answer.inspected) or None

        return replace(
            old,
            compiled=_updated(old.compiled, others, lambda answer: answer.sql),
            compile_failures=_updated(old.compile_failures, others, failure),
            hooks=_updated(old.hooks, others, lambda answer: answer.hooks),
            incremental=_updated(old.incremental, forms, lambda answer: answer.sql),
            incremental_failures=_updated(old.incremental_failures, forms, failure),
            incremental_hooks=_updated(old.incremental_hooks, forms, lambda answer: answer.hooks),
            unit_tests=_updated(old.unit_tests, units, lambda a: a.unit_test or failure(a)),
            inspected=_updated(old.inspected, others, relations),
            queried=old.queried.difference(others) | {k for k, a in others.items() if a.queried},
        )

    def _compile(self, key: str, owner: Node, payer: Node, incremental: bool = False) -> _Answer:
        connection = self.connection
        try:
            said = self.ask(
                owner,
                unique_id=key,
                incremental=incremental,
                connection=connection(payer) if callable(connection) else connection,
                columns=[(astuple(relation), listed) for relation, listed in self.columns.items()],
            )
        except (Inconclusive, DbtError) as stopped:
            return _Answer(failure=CompileFailure("not_compiled", str(stopped)))
        answer = msgspec.convert(said, _Answer)
        if answer.seed:
            query = seed_query(self.project.adapter, answer.seed.columns, answer.seed.rows)
            answer.sql, answer.failure = (query, None) if isinstance(query, str) else (None, query)
        return answer


def _updated(
    old: Mapping[str, Any], answers: Mapping[str, _Answer], part: Callable[[_Answer], Any]
) -> dict[str, Any]:
    merged = {**old, **{key: part(answer) for key, answer in answers.items()}}
    return {key: value for key, value in merged.items() if value is not None}
