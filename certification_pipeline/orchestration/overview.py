"""One asset that lists every model's label."""

from collections.abc import Iterable
from datetime import datetime

import dagster as dg

from certification_pipeline.ledger.answers import Status, label_of
from certification_pipeline.ledger.standing import minute
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.orchestration.checks import table
from certification_pipeline.orchestration.deployment import GROUP

OVERVIEW = dg.AssetSpec(
    "certification_overview",
    description="Which models hold a certificate, why the others do not, and what expires soon.",
    group_name=GROUP,
)


def overview_if_changed(
    instance: dg.DagsterInstance, states: Iterable[ModelState], now: datetime
) -> list[dg.AssetMaterialization]:
    true = _overview(states, now)
    event = instance.get_latest_materialization_event(OVERVIEW.key)
    shown = event and event.asset_materialization
    return [] if shown and shown.metadata == true.metadata else [true]


def _overview(states: Iterable[ModelState], now: datetime) -> dg.AssetMaterialization:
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
            "expiring within a week": table(("model", "expires"), soon) if soon else "none",
            "models": table(("model", "certified", "why", "owner"), rows),
        },
    )
