"""Makes the Dagster UI show what the ledger says.

Labels also change outside Dagster's runs: by a commit, an expiry, a hold or the command line.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)

from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.answers import label_of
from certification_pipeline.ledger.standing import ModelState, minute
from certification_pipeline.orchestration import checks
from certification_pipeline.orchestration.checks import CERTIFIED, GATE_OF_CHECK, RUN_ID, Check
from certification_pipeline.orchestration.deployment import GROUP, Deployment
from certification_pipeline.report.labels import Status

OVERVIEW = dg.AssetSpec(
    "certification_overview",
    description="Which models hold a certificate, why the others do not, and what expires soon.",
    group_name=GROUP,
)


def mirror(
    instance: dg.DagsterInstance, deployment: Deployment, ledger: Ledger, subjects: Iterable[str]
) -> bool:
    """True if any of the models' checks had to be corrected."""
    keys = deployment.keys
    return any([_mirror(instance, ledger, s, keys[s]) for s in subjects if s in keys])  # noqa: C419


def _mirror(instance: dg.DagsterInstance, ledger: Ledger, subject: str, key: dg.AssetKey) -> bool:
    state = ledger.state(subject)
    run = ledger.run(state.last_finished.run_id) if state.last_finished else None
    result = run.result if run else None
    label = checks.label_check(ledger, state, result)
    shown = {name: _shown(instance, dg.AssetCheckKey(key, name)) for name in checks.QUESTIONS}
    news = []
    if result and not any(_value(check, RUN_ID) == result.run_id for check in _gates(shown)):
        if result.verdict == "certified":
            made = dg.AssetMaterialization(key, metadata=checks.certificate(result))
            instance.report_runless_asset_event(made)
        news = [checks.gate_check(name, result) for name in GATE_OF_CHECK]
    is_current = all(
        _value(shown[CERTIFIED], name) == label.metadata.get(name)
        for name in ("standing", RUN_ID, "triage")
    )
    if news or not is_current:
        _report(instance, key, [*news, label])
    return bool(news) or not is_current


def _gates(shown: Mapping[str, dg.AssetCheckEvaluation | None]) -> list[dg.AssetCheckEvaluation]:
    return [check for name in GATE_OF_CHECK if (check := shown[name])]


def _shown(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
    record = instance.get_latest_asset_check_evaluation_record(key)
    return record.evaluation if record and record.status.name != "PLANNED" else None


def _value(check: dg.AssetCheckEvaluation | None, name: str) -> object:
    return check.metadata[name].value if check and name in check.metadata else None


def _report(instance: dg.DagsterInstance, key: dg.AssetKey, news: Iterable[Check]) -> None:
    # The UI hides a check that does not point at the latest materialisation.
    target = None
    for made in instance.fetch_materializations(key, limit=1).records:
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=made.storage_id, run_id=made.run_id, timestamp=made.timestamp
        )
    for check in news:
        instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(
                asset_key=key,
                check_name=check.name,
                passed=check.passed,
                severity=check.severity,
                description=check.description,
                metadata=check.metadata,
                target_materialization_data=target,
            )
        )


def overview(states: Iterable[ModelState], now: datetime) -> dg.AssetMaterialization:
    labels = [label_of(state, now) for state in states if state.in_scope]
    status = Status(at=now, models=tuple(sorted(labels, key=lambda m: (m.certified, m.name))))
    held = sum(label.certified for label in labels)
    rows = (
        (m.name, "yes" if m.certified else "no", m.reason, m.owner or "unowned")
        for m in status.models
    )
    soon = [(m.name, minute(m.expires_at)) for m in status.expiring_soon if m.expires_at]
    return dg.AssetMaterialization(
        OVERVIEW.key,
        description=f"{held:,} of {len(labels):,} models are certified.",
        metadata={
            "certified": held,
            "expiring within a week": checks.table(("model", "expires"), soon) if soon else "none",
            "models": checks.table(("model", "certified", "why", "owner"), rows),
        },
    )
