"""Triage in four steps: gather, decide, verify and record. Dagster runs each as an op."""

import hashlib
from dataclasses import dataclass, replace

from certification_pipeline.catalogs.opening import is_server
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.pipeline.triage.failure import Failure, gather
from certification_pipeline.pipeline.triage.workbench import open_workbench
from certification_pipeline.policy.triage import TriagePolicy
from certification_pipeline.project.origin import Origin
from certification_pipeline.report import Report, Result
from certification_pipeline.report.triage import Details, Triage
from certification_pipeline.settings import Settings
from certification_pipeline.triage import agent, rules, verification
from certification_pipeline.triage.briefing import PROMPT_VERSION
from certification_pipeline.triage.case import Case
from certification_pipeline.warehouses import open_warehouse


@dataclass(frozen=True)
class PendingAnswer:
    """An answer on its way to the ledger."""

    triage: Triage
    failure_key: str | None = None
    """Set where the answer was paid for."""
    is_settled: bool = False
    """Its patch has been verified or discarded."""


@dataclass(frozen=True)
class TriageSteps:
    settings: Settings
    ledger: Ledger
    open_warehouse: OpenWarehouse = open_warehouse

    def gather(self, result: Result) -> tuple[Case, TriagePolicy]:
        failure = self.failure_of(result)
        try:
            with failure.open() as workspace:
                models = workspace.project.under(workspace.policy.applies_to)
                return gather(failure, workspace), workspace.policy.triage.for_models(len(models))
        except (Inconclusive, InputError):  # rules can still judge the result itself
            case = Case(result=result, certified_fingerprint=failure.certified_fingerprint)
            return case, TriagePolicy()

    def decide(self, case: Case, policy: TriagePolicy) -> PendingAnswer:
        if answer := rules.decide(case):
            return PendingAnswer(answer)
        if not policy.agent:
            return PendingAnswer(
                agent.not_triaged(case, "the policy does not set `triage.agent: true`")
            )
        key = hashlib.sha256(f"{PROMPT_VERSION} {policy.model} {case.key}".encode()).hexdigest()
        if earlier := self.ledger.earlier_triage(key):
            return PendingAnswer(_reused(earlier), is_settled=True)
        limit = policy.max_failures_per_day or 0
        if agent.api_key() and not self.ledger.reserve("agent_calls", wanted=1, limit=limit).amount:
            spent = f"the agent has reached today's `triage.max_failures_per_day`, which is {limit}"
            return PendingAnswer(agent.not_triaged(case, spent))
        consultation = agent.consult(case, policy, datahub_url(self.settings))
        return PendingAnswer(consultation.triage, key if consultation.is_final else None)

    def verify(self, case: Case, pending: PendingAnswer) -> PendingAnswer:
        answer = pending.triage
        if pending.is_settled or not answer.proposed_patch:
            return pending
        try:
            failure = self.failure_of(case.result)
            with open_workbench(failure, self.ledger, self.open_warehouse) as bench:
                answer = verification.verified(answer, case, bench)
        except (Inconclusive, InputError) as error:
            answer = verification.discarded(answer, case, f"it could not be rehearsed. {error}")
        return replace(pending, triage=answer, is_settled=True)

    def record(self, case: Case, pending: PendingAnswer) -> Result:
        assert pending.is_settled or not pending.triage.proposed_patch
        if case.result.run_id and self.ledger.run(case.result.run_id):
            self.ledger.record_triage(case.result.run_id, pending.triage, pending.failure_key)
        return case.result.model_copy(update={"triage": pending.triage})

    def latest_failure(self, subject: str) -> Result:
        runs = (run for run in self.ledger.runs(subject, 50) if run.start.started_by != "triage")
        result = next((run.result for run in runs if run.result), None)
        if result is None or result.verdict in ("certified", "passed"):
            raise InputError(f"The latest run of {subject} did not fail. `certify run` makes one.")
        return result

    def failure_of(self, result: Result) -> Failure:
        origin = Origin.of(self.settings)
        if origin and result.commit and not origin.repository.resolve(result.commit):
            origin.fetch(origin.branch(), result.commit)  # another machine made the run
        certified = self.ledger.state(result.subject).label.last_certified
        if certified and result.finished_at and certified.finished_at > result.finished_at:
            then = self.ledger.state_at(result.subject, result.finished_at)  # it was mended since
            certified = then.label.last_certified
        return Failure(self.settings, result, origin.repository if origin else None, certified)


def triage_report(settings: Settings, report: Report, progress: Progress) -> Report:
    with Ledger.of(settings) as ledger:
        steps = TriageSteps(settings, ledger)

        def triaged(result: Result) -> Result:
            if result.verdict in ("certified", "passed"):
                return result
            progress(f"Triaging {result.name}")
            case, policy = steps.gather(result)
            return steps.record(case, steps.verify(case, steps.decide(case, policy)))

        return Report(results=tuple(map(triaged, report.results)))


def datahub_url(settings: Settings) -> str | None:
    source = settings.catalog_source
    return source if source and is_server(source) else None


def _reused(earlier: Triage) -> Triage:
    if not earlier.agent:
        return earlier
    free = {"input_tokens": 0, "output_tokens": 0, "cost_usd": 0.0, "reused": True}
    details = Details(
        agent=earlier.agent.model_copy(update=free), verification=earlier.verification
    )
    return earlier.model_copy(update={"details": details})
