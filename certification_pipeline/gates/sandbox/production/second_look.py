"""More builds, for a difference that no record explains. They share the first one's cap."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from certification_pipeline.compare import Digester
from certification_pipeline.compare.volatility import may_vary
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.production.reconciliation import AsBuilt, Reconciler
from certification_pipeline.overlay import DoesNotBuild, Overlay
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.report.digest import Digest
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.sql.redirect import redirect
from certification_pipeline.warehouses.base import Answers, Plan, QueryError, Table

_TROUBLE = (Inconclusive, QueryError, DoesNotBuild, UnparsedSql)


def look_again(
    reconciler: Reconciler, tables: Sequence[Table], answers: Answers
) -> tuple[Reconciler, Answers]:
    """Whatever goes wrong here leaves the difference unexplained."""
    sandbox = reconciler.sandbox
    with suppress(*_TROUBLE):
        if varying := _varying(reconciler, tables, answers):
            steady = reconciler.without(varying)
            reconciler, answers = steady, sandbox.session.run(Plan(tuple(tables), steady.probes))
    with suppress(*_TROUBLE):
        built_at = sandbox.session.built_at(sandbox.model.relation)
        if built_at and (then := _as_of(sandbox, tables[-1], built_at)):
            return replace(
                reconciler, as_built=AsBuilt(built_at, _digests(reconciler, then))
            ), answers
    return reconciler, answers


def _varying(reconciler: Reconciler, tables: Sequence[Table], answers: Answers) -> list[str]:
    """The columns whose order the SQL leaves open. A figure or a key is never left out so."""
    sandbox = reconciler.sandbox
    views = _views_and_tables(sandbox)[0]
    texts = [
        *(table.sql for table in tables),
        *(sandbox.project.compiled.get(v, "") for v in views),
    ]
    if not any(may_vary(sql, sandbox.dialect) for sql in texts):
        return []
    first, second = reconciler.comparison.read(answers).after, _digests(reconciler, tables)
    if {name: d.rows for name, d in first.items()} != {name: d.rows for name, d in second.items()}:
        return []  # the inputs moved between the two
    moved = {column for name in first for column in first[name].changed_columns(second[name])}
    return (
        []
        if reconciler.bounds.layout.essential(moved)
        else sorted(moved & reconciler.comparison.after.by_name.keys())
    )


def _as_of(sandbox: Sandbox, own: Table, time: datetime) -> list[Table] | None:
    """The candidate, from the tables as they were then. A view has no past, so it is built too."""
    views, tables = _views_and_tables(sandbox)
    past = {node.relation: sandbox.session.as_of(node.relation, time) for node in tables}
    known = {relation: rows for relation, rows in past.items() if rows}
    if not known:
        return None
    overlay = Overlay(sandbox.project, sandbox.warehouse).plus(views)
    own = replace(own, sql=redirect(own.sql, sandbox.dialect, overlay.names))
    return [
        replace(table, sql=redirect(table.sql, sandbox.dialect, known))
        for table in (*overlay.tables.values(), own)
    ]


def _views_and_tables(sandbox: Sandbox) -> tuple[set[str], list[Node]]:
    """What the model reads, through any views."""
    project = sandbox.project
    views: set[str] = set()
    tables = {}
    pending = project.tables_read(sandbox.model.parents)
    while pending:
        node = pending.pop()
        if isinstance(node, Model) and node.materialized == "view":
            pending += [] if node.unique_id in views else project.tables_read(node.parents)
            views.add(node.unique_id)
        elif node.kind != "function":
            tables[node.unique_id] = node
    return views, list(tables.values())


def _digests(reconciler: Reconciler, tables: Sequence[Table]) -> Mapping[str, Digest]:
    comparison = reconciler.comparison
    digester = Digester(comparison.after, comparison.layout, comparison.dialect, comparison.ignored)
    return digester.read(reconciler.sandbox.session.run(Plan(tuple(tables), (digester.probe,))))
