"""Compiles both sides and compares them, with one read-only identity and under one cap."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache
from uuid import uuid4

from certification_pipeline.errors import Inconclusive
from certification_pipeline.ledger import Ledger
from certification_pipeline.overlay import DoesNotBuild, Overlay
from certification_pipeline.pipeline.budget import Allowance, Budget
from certification_pipeline.pipeline.builds import Builder
from certification_pipeline.pipeline.diff.change import CodeChange
from certification_pipeline.pipeline.diff.comparer import Compared, Comparer, Trouble
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.pipeline.warehouse import authorise, usable
from certification_pipeline.policy import Policy
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses.base import Assignment, Receipt, Warehouse


def compare_in_warehouse(
    settings: Settings,
    base: Workspace,
    head: Workspace,
    change: CodeChange,
    opener: OpenWarehouse,
    ledger: Ledger | None,
) -> tuple[CodeChange, Sequence[Compared | Trouble], Receipt]:
    """The change with its projects compiled, a result for each of its pairs, and the cost.

    That counts against the day's budget in `ledger`, or else in one that the settings name.
    """
    if not change.pairs:
        return change, [], Receipt()
    assignment = Assignment("diff", _limits(head.policy, change), uuid4().hex)
    read = {*change.head_keys, *head.project.ancestors(change.head_keys)}
    try:
        with authorise(head, read, opener) as warehouse:
            must_open = not ledger and settings.ledger and usable(warehouse).bills
            with (
                Ledger.of(settings) if must_open else nullcontext(ledger) as counting,
                Budget.of(head, warehouse, counting).allowance(assignment) as allowed,
            ):
                return _compared(base, head, change, allowed)
    except Inconclusive as why:
        return change, [why] * len(change.pairs), Receipt()


def _compared(
    base: Workspace, head: Workspace, change: CodeChange, allowed: Allowance
) -> tuple[CodeChange, Sequence[Compared | Trouble], Receipt]:
    warehouse, assignment = allowed.warehouse, allowed.assignment
    with warehouse.session(assignment) as session:
        columns = cache(session.columns)
        overlaid = change.overlaid(lambda node: columns(node.relation) is None)
    old, new = (_compiled(side, overlaid, warehouse, assignment) for side in (base, head))
    change = replace(change, base=old, head=new)
    with allowed.session() as session:
        results = [
            (allowed.cause_of(each.code) or each) if isinstance(each, Inconclusive) else each
            for each in Comparer(change, overlaid, head.policy, warehouse, session).results()
        ]
        return change, results, session.receipt()


def _limits(policy: Policy, change: CodeChange) -> SandboxPolicy:
    """One cap for the whole diff, and each limit the largest that one of its models has."""
    each = [policy.narrowed(pair.model.is_meant_by).sandbox for pair in change.pairs]
    limits = ("max_bytes_billed", "timeout_seconds", "memory_limit_mb")
    return each[0].model_copy(update={key: max(getattr(e, key) for e in each) for key in limits})


def _compiled(
    workspace: Workspace, overlaid: Collection[str], warehouse: Warehouse, assignment: Assignment
) -> Project:
    """A macro such as `star` asks for a parent's columns, and must get this side's."""
    keys = sorted(workspace.project.nodes.keys() & overlaid)
    connection = warehouse.compile_output(assignment)
    project = workspace.compile(keys, connection)
    readers = [project.nodes[key] for key in project.queried if key in overlaid]
    asked = [n for r in readers for n in project.tables_read(r.parents) if n.unique_id in overlaid]
    columns: dict[Relation, list[tuple[str, str]]] = {}
    for _ in asked:  # each round settles at least one more
        earlier = dict(columns)
        with warehouse.session(assignment) as session:
            builder = Builder(Overlay(project, warehouse), session, overlaid)
            for node in asked:
                with suppress(DoesNotBuild, Inconclusive):
                    columns[node.relation] = [(f.name, f.type) for f in builder.rows(node).fields]
        if columns == earlier:
            break
        project = workspace.compile(keys, connection, columns)
    return project
