"""The triage job, and the sensor that starts it once for each failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import dagster as dg

from certification_pipeline.orchestration import checks, due
from certification_pipeline.orchestration.certifier import CERTIFIER, certifier_of
from certification_pipeline.orchestration.deployment import POOL, Deployment
from certification_pipeline.orchestration.mirror import announce

if TYPE_CHECKING:
    from certification_pipeline.pipeline.triage import TriageSteps

IN_MEMORY = "certification_memory"
"""The ops pass sample rows along, which only the ledger may store, as it lets them expire."""


class FailedRun(dg.Config):
    run_id: str
    """The ledger's, not Dagster's."""


def triage_job(deployment: Deployment) -> dg.JobDefinition:
    in_memory = dg.Out(io_manager_key=IN_MEMORY)

    @contextmanager
    def steps(**options: Any) -> Iterator["TriageSteps"]:
        from certification_pipeline.pipeline.triage import TriageSteps  # slow

        with deployment.ledger() as ledger:
            yield TriageSteps(deployment.settings, ledger, **options)

    @dg.op(out={"case": in_memory, "policy": in_memory})
    def gather_evidence(config: FailedRun):  # type: ignore[no-untyped-def]
        with steps() as triage:
            run = triage.ledger.run(config.run_id)
            if not (run and run.result):
                raise dg.Failure(f"The ledger has no finished run {config.run_id}.")
            return triage.gather(run.result)

    @dg.op(out=in_memory)
    def decide_by_rule_or_agent(case, policy):  # type: ignore[no-untyped-def]
        with steps() as triage:
            return triage.decide(case, policy)

    @dg.op(out=in_memory, pool=POOL, required_resource_keys={CERTIFIER})
    def verify_patch(context: dg.OpExecutionContext, case, draft):  # type: ignore[no-untyped-def]
        with steps(open_warehouse=certifier_of(context).open_warehouse) as triage:
            return triage.verify(case, draft)

    @dg.op(out=in_memory)
    def record_answer(context: dg.OpExecutionContext, case, draft):  # type: ignore[no-untyped-def]
        with steps() as triage:
            result = triage.record(case, draft)
            context.add_output_metadata(checks.triage_metadata(draft.triage))
            announce(context.instance, deployment, triage.ledger, [result.subject])

    @dg.job(
        description="Says what kind of problem a failure is, with a verified patch or who to ask.",
        executor_def=dg.in_process_executor,
    )
    def certification_triage() -> None:
        case, policy = gather_evidence()
        record_answer(case, verify_patch(case, decide_by_rule_or_agent(case, policy)))

    return certification_triage


def requests(deployment: Deployment) -> list[dg.RunRequest]:
    """The run key makes Dagster start one run for each, however often it is asked."""
    with deployment.ledger() as ledger:
        states = ledger.states().values()
    return [
        dg.RunRequest(
            run.run_id,
            run_config={"ops": {"gather_evidence": {"config": {"run_id": run.run_id}}}},
            tags={"model": state.name},
        )
        for state in states
        for run in due.to_triage(state)
    ]
