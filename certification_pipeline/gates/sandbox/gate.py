"""The sandbox's steps, the free ones first."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox import parents
from certification_pipeline.gates.sandbox.candidate import (
    Refused,
    describe,
    overlay_evidence,
    table_by_table,
    to_overlay,
)
from certification_pipeline.gates.sandbox.context import Fields, Sandbox, SandboxRun, moved_column
from certification_pipeline.gates.sandbox.evidence import Evidence, Waiting
from certification_pipeline.gates.sandbox.extent import find_extent
from certification_pipeline.gates.sandbox.incremental import incremental_sql
from certification_pipeline.gates.sandbox.probes import run_probes
from certification_pipeline.gates.sandbox.production.closed_periods import closed_periods
from certification_pipeline.gates.sandbox.rows import absent_from_grain, unreadable_grain
from certification_pipeline.gates.sandbox.testing import landing_lag
from certification_pipeline.overlay import error_text
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GateResult
from certification_pipeline.report.sandbox import SandboxEvidence
from certification_pipeline.warehouses.base import QueryError, Receipt, Warehouse

_BYTES_IN_A_TIB = 2**40


class Preview(NamedTuple):
    """What dbt must know to compile as it would once the overlaid nodes were built."""

    nodes: Collection[str]
    columns: Mapping[Relation, Sequence[tuple[str, str]]]
    """Of those that could be described. `check` will say what is wrong with the others."""


def preview(
    model: Model, project: Project, policy: Policy, warehouse: Warehouse, run: SandboxRun
) -> Preview:
    """Costs nothing."""
    known: Mapping[str, Fields] = {}
    with warehouse.session(run.assignment(model, policy)) as session:
        sandbox = Sandbox(model, project, policy, run, warehouse, session)
        with suppress(Inconclusive, QueryError, Refused):
            try:
                for so_far in table_by_table(sandbox, run.changed):
                    known = so_far.columns
            except Refused:  # perhaps only because production is behind
                known = describe(sandbox).columns
    columns = {
        project.nodes[key].relation: [(each.name, each.type) for each in fields.values()]
        for key, fields in known.items()
    }
    return Preview(sorted({*known, *to_overlay(sandbox, run.changed)}), columns)


def check(
    model: Model, project: Project, policy: Policy, warehouse: Warehouse, run: SandboxRun
) -> GateResult:
    """`policy` is already narrowed to the model."""
    evidence, receipt = Evidence(), Receipt()
    try:
        with warehouse.session(run.assignment(model, policy)) as session:
            try:
                for found in _steps(Sandbox(model, project, policy, run, warehouse, session)):
                    evidence += found
            finally:
                receipt = session.receipt()
    except Refused as refused:
        evidence += Evidence.of(refused.findings)
    except Inconclusive as doubt:
        evidence = Evidence(doubts=(doubt,)) + evidence
    except QueryError as error:  # in a query of the gate's own
        evidence += Evidence.doubt(Reason.WAREHOUSE_ERROR, error_text(error, ""))
    return _result(evidence, receipt, warehouse, policy).with_texts(project.mask)


def _steps(sandbox: Sandbox) -> Iterator[Evidence]:
    model = sandbox.model
    candidate = describe(sandbox)
    yield overlay_evidence(sandbox, candidate)
    yield unreadable_grain(sandbox, candidate.fields)
    yield incremental_sql(sandbox, candidate)
    yield Evidence(notes=tuple(landing_lag.unknown_names(sandbox)))
    yield closed_periods(sandbox)

    lack = None
    if (built := sandbox.production(model)) is None:
        lack = parents.not_built(model)
        yield Evidence(table_missing=True)
    elif not absent_from_grain(sandbox, candidate.fields):
        absent = absent_from_grain(sandbox, built)
        if absent := [name for name in absent if name.lower() != moved_column(model)]:
            lack = parents.lacks(model, absent)
    if lack and sandbox.run.certifies:
        raise Waiting({model.unique_id: lack})
    if lack:
        yield Evidence.note(f"{lack} A certification will wait for it.")

    extent = find_extent(sandbox, candidate)
    yield extent.evidence
    yield from run_probes(sandbox, candidate, extent)


def cost_of(receipt: Receipt, warehouse: Warehouse, policy: Policy) -> SandboxEvidence:
    billed = receipt.bytes_billed if warehouse.bills else None
    return SandboxEvidence(
        warehouse=warehouse.dialect,
        access=receipt.access,
        jobs=receipt.jobs,
        scripts=receipt.scripts,
        bytes_estimated=receipt.bytes_estimated,
        bytes_billed=billed,
        cost_usd=None if billed is None else billed / _BYTES_IN_A_TIB * policy.sandbox.usd_per_tib,
    )


def _result(found: Evidence, receipt: Receipt, warehouse: Warehouse, policy: Policy) -> GateResult:
    waits = [doubt for doubt in found.doubts if isinstance(doubt, Waiting)]
    seen = {
        name: value for name, value in vars(found).items() if name in SandboxEvidence.model_fields
    }
    seen["waiting_for"] = tuple(sorted({key for wait in waits for key in wait.tables}))
    evidence = cost_of(receipt, warehouse, policy).model_copy(update=seen)
    return GateResult.judge(
        "sandbox",
        found.findings,
        next(iter(found.doubts), None),
        notes=(*found.notes, *receipt.notes),
        tests=found.tests,
        sandbox=evidence,
    )
