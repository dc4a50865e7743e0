"""The sandbox's steps, the free ones first."""

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox import candidate, landing_lag, parents, production
from certification_pipeline.gates.sandbox.examination import Examination
from certification_pipeline.gates.sandbox.extent import find_extent
from certification_pipeline.gates.sandbox.trial import SandboxRun, Seen, Trial, error_text
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GateResult
from certification_pipeline.report.sandbox import SandboxEvidence
from certification_pipeline.warehouses.base import Assignment, QueryError, Receipt, Warehouse

_BYTES_IN_A_TIB = 2**40


def check(
    model: Model, project: Project, policy: Policy, warehouse: Warehouse, run: SandboxRun
) -> GateResult:
    """`policy` is already narrowed to the model."""
    seen, receipt = Seen(), Receipt()
    try:
        sql = candidate.compiled_sql(model, project)
        assignment = Assignment(model.unique_id, policy.sandbox, run.run_id, run.commit)
        with warehouse.session(assignment) as session:
            try:
                _try(Trial(model, project, policy, run, warehouse, session, seen), sql)
            finally:
                receipt = session.receipt()
    except candidate.DoesNotBuild as error:
        seen.findings.append(error.finding)
    except Inconclusive as doubt:
        seen.doubts.insert(0, doubt)
    except QueryError as error:  # in a query of the gate's own
        seen.doubts.append(Inconclusive(Reason.WAREHOUSE_ERROR, error_text(error, "")))
    return GateResult.judge(
        "sandbox",
        seen.findings,
        next(iter(seen.doubts), None),
        notes=(*seen.notes, *receipt.notes),
        tests=tuple(seen.tests),
        sandbox=_evidence(seen, receipt, warehouse, policy),
    )


def _try(trial: Trial, sql: str) -> None:
    model, seen = trial.model, trial.seen
    parents.wait_for_parents(trial, model.parents)
    built = candidate.describe(trial, sql)
    if mismatches := list(candidate.contract_mismatches(trial, built)):
        seen.findings += mismatches
        return
    if trial.production(model.relation) is None:
        if trial.run.mode == "certification":
            raise parents.waiting(trial, {model.unique_id: parents.not_built(model)})
        seen.notes.append(f"{parents.not_built(model)} A certification will wait for it.")
    if not (tests := [test for test in model.tests if test.enabled]):
        seen.doubts.append(Inconclusive(Reason.NO_TESTS, "The model has no data test to run."))
    seen.notes += landing_lag.unknown_names(trial)
    extent = find_extent(trial, built)
    production.check_freshness(trial, extent)
    Examination(trial, built, extent).conduct(tests)


def _evidence(
    seen: Seen, receipt: Receipt, warehouse: Warehouse, policy: Policy
) -> SandboxEvidence:
    billed = receipt.bytes_billed if warehouse.bills else None
    return SandboxEvidence(
        warehouse=warehouse.dialect,
        waiting_for=tuple(sorted(seen.waiting_for)),
        access=receipt.access,
        jobs=receipt.jobs,
        scripts=receipt.scripts,
        bytes_estimated=receipt.bytes_estimated,
        bytes_billed=billed,
        cost_usd=None if billed is None else billed / _BYTES_IN_A_TIB * policy.sandbox.usd_per_tib,
        **seen.evidence,
    )
