"""From two workspaces to what differs in each model."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from uuid import uuid4

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.ledger import Ledger, LedgerView
from certification_pipeline.overlay import DoesNotBuild, Overlay
from certification_pipeline.pipeline.budget import allowance, daily_limit
from certification_pipeline.pipeline.diff.builds import Side
from certification_pipeline.pipeline.diff.change import Change, Subject
from certification_pipeline.pipeline.diff.outcomes import model_diff
from certification_pipeline.pipeline.diff.session import Compared, DiffSession, Trouble
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.pipeline.selection import catalog_of
from certification_pipeline.pipeline.warehouse import Refusal, authorise
from certification_pipeline.policy import Policy
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.report.diff import ModelDiff
from certification_pipeline.report.periods import Period
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Assignment, Receipt, Warehouse


def compare_models(
    settings: Settings,
    base: Workspace,
    head: Workspace,
    change: Change,
    opener: OpenWarehouse = open_warehouse,
) -> tuple[list[ModelDiff], Receipt]:
    if not change.subjects:
        return [], Receipt()
    found: Sequence[Compared | Trouble]
    receipt = Receipt()
    keys = change.sides[1][1]
    with authorise(head, {*keys, *head.project.ancestors(keys)}, opener) as warehouse:
        try:
            if isinstance(warehouse, Refusal):
                raise warehouse.why
            change, found, receipt = _compare(settings, base, head, change, warehouse)
        except Inconclusive as why:
            found = [why] * len(change.subjects)

    tracers = [
        PiiTracer(project, side.policy, catalog_of(settings, project, side.policy))
        for side, project in ((base, change.base), (head, change.head))
    ]
    try:
        closed = _closed_periods(settings, change.subjects)
    except (Inconclusive, InputError) as why:
        closed = [[] for _ in change.subjects]
        receipt = replace(receipt, notes=(*receipt.notes, f"No month is marked as closed. {why}"))
    models = []
    for subject, result, periods in zip(change.subjects, found, closed, strict=True):
        pii = None
        with suppress(Inconclusive):  # a branch cannot unmask a column by dropping its label
            sides = zip(tracers, (subject.base, subject.head), strict=True)
            pii = {name for tracer, model in sides if model for name in tracer.columns(model)}
        allowed = head.policy.narrowed(subject.model.is_meant_by).sandbox.sample_columns
        models.append(model_diff(change, subject, result, allowed, pii, periods))
    return models, receipt


def _compare(
    settings: Settings, base: Workspace, head: Workspace, change: Change, warehouse: Warehouse
) -> tuple[Change, list[Compared | Trouble], Receipt]:
    limits, daily = _limits(head.policy, change), daily_limit(head.project, head.policy)
    with (
        Ledger.of(settings) if settings.ledger and warehouse.bills else nullcontext() as ledger,
        allowance(ledger, limits.max_bytes_billed, daily) as allowed,
    ):
        limits = limits.model_copy(update={"max_bytes_billed": allowed.cap})
        assignment = Assignment("diff", limits, uuid4().hex)
        with warehouse.session(assignment) as session:
            columns = cache(session.columns)
            overlaid = change.overlaid(lambda node: columns(node.relation) is None)
        old, new = (_compiled(side, overlaid, warehouse, assignment) for side in (base, head))
        change = replace(change, base=old, head=new)
        with warehouse.session(assignment) as session:
            now = datetime.now(UTC)
            found = DiffSession(change, overlaid, head.policy, warehouse, session, now).results()
            receipt = session.receipt()
        allowed.billed = receipt.bytes_billed
    return change, found, receipt


def _limits(policy: Policy, change: Change) -> SandboxPolicy:
    """One cap for the whole diff, and each limit the largest that one of its models has."""
    each = [policy.narrowed(subject.model.is_meant_by).sandbox for subject in change.subjects]
    limits = ("max_bytes_billed", "timeout_seconds", "memory_limit_mb")
    return each[0].model_copy(update={key: max(getattr(e, key) for e in each) for key in limits})


def _compiled(
    workspace: Workspace,
    overlaid: Collection[str],
    warehouse: Warehouse,
    assignment: Assignment,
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
            side = Side(Overlay(project, warehouse), "", session, overlaid, overlaid, {})
            for node in asked:
                with suppress(DoesNotBuild, Inconclusive):
                    columns[node.relation] = [(f.name, f.type) for f in side.rows(node).fields]
        if columns == earlier:
            break
        project = workspace.compile(keys, connection, columns)
    return project


def _closed_periods(settings: Settings, subjects: Sequence[Subject]) -> list[list[Period]]:
    with LedgerView.of(settings) as ledger:
        states = [ledger.state((each.base or each.model).unique_id) for each in subjects]
    return [[each.period for each in state.periods if not each.reopening] for state in states]
