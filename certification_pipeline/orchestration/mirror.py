"""Makes the Dagster UI show what the ledger says, whatever it shows now.

Labels also change outside Dagster's runs: by a commit, an expiry, a hold or the command line. And
a run in which nothing could be checked leaves results that soon stop being true.
"""

from collections.abc import Collection, Iterable
from functools import cache

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from certification_pipeline.ledger import Ledger, Run
from certification_pipeline.ledger.standing import standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.orchestration import checks
from certification_pipeline.orchestration.checks import CERTIFIED, GATE_OF_CHECK, RUN_ID, Check
from certification_pipeline.orchestration.deployment import Deployment

Evaluation = dg.AssetCheckEvaluation


def announce(
    instance: dg.DagsterInstance, deployment: Deployment, ledger: Ledger, subjects: Collection[str]
) -> None:
    """Shows what a job has just recorded of these models: in the UI, in DataHub and to owners."""
    if subjects:
        deployment.publish(ledger, subjects)
        mirror(instance, deployment, ledger, subjects)


def mirror(
    instance: dg.DagsterInstance, deployment: Deployment, ledger: Ledger, subjects: Iterable[str]
) -> bool:
    """True if the label's check of any of the models had to be corrected."""
    loaded = {s: deployment.keys[s] for s in subjects if s in deployment.keys}
    corrected = [_mirror(instance, ledger, ledger.state(s), key) for s, key in loaded.items()]
    return any(CERTIFIED in names for names in corrected)


def _mirror(
    instance: dg.DagsterInstance, ledger: Ledger, state: ModelState, key: dg.AssetKey
) -> list[str]:
    """Returns the names of the checks that it corrected."""
    if not state.model:
        return []  # no head has had it, so its checks are those of rehearsals
    finished, now = state.schedule.last_finished, ledger.now()
    read_run = cache(ledger.run)  # the five checks mostly show one run
    last = read_run(finished.run_id) if finished else None
    target = _materialise_once(instance, key, last)
    shown = _shown(instance, key)

    def gate_check(name: str) -> Check:
        """From the last certification of the present code, or a later rehearsal that is on show."""
        if state.label.unparsed or not state.in_scope:
            return checks.not_run(name, standing(state, now).reason)
        run_id = shown[name].metadata.get(RUN_ID) if name in shown else None
        on_show = read_run(str(run_id.value)) if run_id else None
        if (run := _run_to_show(state, last, on_show)) and run.result:
            return checks.gate_check(name, run.result)
        return checks.not_run(name, "No run has checked its present code yet.")

    true = [*map(gate_check, GATE_OF_CHECK), checks.label_check(state, now, read_run)]
    evaluations = [
        Evaluation(key, **vars(check), target_materialization_data=target) for check in true
    ]
    wrong = [e for e in evaluations if _content(e) != _content(shown.get(e.check_name))]
    for evaluation in wrong:
        instance.report_runless_asset_event(evaluation)
    return [evaluation.check_name for evaluation in wrong]


def _run_to_show(state: ModelState, *runs: Run | None) -> Run | None:
    """The latest of those that were made on the model's present code."""
    current = (run for run in runs if run and run.outcome and state.counts(run.outcome))
    return max(current, key=lambda run: run.position, default=None)


def _materialise_once(
    instance: dg.DagsterInstance, key: dg.AssetKey, last: Run | None
) -> Target | None:
    """Each certificate is one materialisation. The UI hides a check that points at an older one."""

    def latest() -> dg.EventLogRecord | None:
        return next(iter(instance.fetch_materializations(key, limit=1).records), None)

    made = latest()
    if last and last.result and last.verdict == "certified":
        on_show = made.asset_materialization.metadata if made and made.asset_materialization else {}
        if on_show.get(RUN_ID) != dg.MetadataValue.text(last.start.run_id):
            certificate = dg.AssetMaterialization(key, metadata=checks.certificate(last.result))
            instance.report_runless_asset_event(certificate)
            made = latest()
    return made and Target(storage_id=made.storage_id, run_id=made.run_id, timestamp=made.timestamp)


def _shown(instance: dg.DagsterInstance, key: dg.AssetKey) -> dict[str, Evaluation]:
    """The latest evaluation of each check that has one."""
    keys = [dg.AssetCheckKey(key, name) for name in checks.DESCRIPTIONS]
    latest = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return {
        check.name: record.evaluation
        for check, record in latest.items()
        if record.status.name != "PLANNED" and record.evaluation
    }


def _content(check: Evaluation | None) -> tuple[object, ...]:
    if check is None:
        return ()
    target = check.target_materialization_data
    pointed_at = target and target.storage_id
    return check.passed, check.severity, check.description, check.metadata, pointed_at
