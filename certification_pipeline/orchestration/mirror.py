"""Makes the Dagster UI show what the ledger says, whatever it shows now.

Labels also change outside Dagster's runs: by a commit, an expiry, a hold or the command line. And
a run in which nothing could be checked leaves results that soon stop being true.
"""

from collections.abc import Collection, Iterable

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
    finished = state.schedule.last_finished
    last = ledger.run(finished.run_id) if finished else None
    target = _materialise_once(instance, key, last)
    shown = {name: _shown(instance, dg.AssetCheckKey(key, name)) for name in checks.DESCRIPTIONS}
    true = [
        *(_gate_check(ledger, state, name, last, shown[name]) for name in GATE_OF_CHECK),
        checks.label_check(ledger, state),
    ]
    evaluations = [
        Evaluation(key, **vars(check), target_materialization_data=target) for check in true
    ]
    wrong = [each for each in evaluations if _content(each) != _content(shown[each.check_name])]
    for evaluation in wrong:
        instance.report_runless_asset_event(evaluation)
    return [evaluation.check_name for evaluation in wrong]


def _gate_check(
    ledger: Ledger, state: ModelState, name: str, last: Run | None, shown: Evaluation | None
) -> Check:
    """From the last certification of the present code, or a later rehearsal that is on show."""
    run_id = shown and RUN_ID in shown.metadata and shown.metadata[RUN_ID].value
    on_show = ledger.run(run_id) if isinstance(run_id, str) else None
    runs = [run for run in (last, on_show) if run and run.outcome and state.counts(run.outcome)]
    latest = max(runs, key=lambda run: run.position, default=None)
    if state.label.unparsed or not state.in_scope:
        return checks.not_run(name, standing(state, ledger.now()).reason)
    if not (latest and latest.result):
        return checks.not_run(name, "No run has checked its present code yet.")
    return checks.gate_check(name, latest.result)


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


def _shown(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> Evaluation | None:
    record = instance.get_latest_asset_check_evaluation_record(key)
    return record.evaluation if record and record.status.name != "PLANNED" else None


def _content(check: Evaluation | None) -> tuple[object, ...]:
    if check is None:
        return ()
    target = check.target_materialization_data
    pointed_at = target and target.storage_id
    return check.passed, check.severity, check.description, check.metadata, pointed_at
