"""One asset that says which reports can be used, which periods are closed, and who has a label."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime

import dagster as dg

from certification_pipeline.ledger.answers import Label, Status, label_of
from certification_pipeline.ledger.period_answers import gathered
from certification_pipeline.ledger.standing import minute
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.orchestration.checks import one_column
from certification_pipeline.orchestration.deployment import GROUP
from certification_pipeline.pipeline.exposures import ExposureStatus, exposure_statuses
from certification_pipeline.project.graph import Project
from certification_pipeline.render.periods import headline
from certification_pipeline.report.mutation import Score, score_sentence
from certification_pipeline.report.periods import ModelPeriod

OVERVIEW = dg.AssetSpec(
    "certification_overview",
    description="Which reports can be used, which periods are closed, and which models hold a "
    "certificate or why not.",
    group_name=GROUP,
)


def overview_if_changed(
    instance: dg.DagsterInstance, states: Mapping[str, ModelState], project: Project, now: datetime
) -> list[dg.AssetMaterialization]:
    true = _overview(states, project, now)
    event = instance.get_latest_materialization_event(OVERVIEW.key)
    shown = event and event.asset_materialization
    return [] if shown and shown.metadata == true.metadata else [true]


def _overview(
    states: Mapping[str, ModelState], project: Project, now: datetime
) -> dg.AssetMaterialization:
    labels = [label_of(state, now) for state in states.values() if state.in_scope]
    status = Status(at=now, models=tuple(sorted(labels, key=lambda m: (m.certified, m.name))))
    held = sum(label.certified for label in labels)
    soon = (f"{m.name}: {minute(m.expires_at)}" for m in status.expiring_soon if m.expires_at)
    lists = {
        "closed periods": _periods(states.values()),
        "expiring within a week": soon,
        "exposures": map(_exposure, exposure_statuses(project, status)),
        "models": (_model(label, states[label.subject].score) for label in status.models),
    }
    return dg.AssetMaterialization(
        OVERVIEW.key,
        description=f"{held:,} of {len(labels):,} models are certified.",
        metadata={"certified": held}
        | {name: one_column(name, map(_narrowed, lines)) for name, lines in lists.items()},
    )


def _narrowed(line: str) -> str:
    """On a laptop's screen the cell holds 44 characters, and one longer word cuts off every row."""
    return re.sub(r"\S{40}(?=\S)", "\\g<0>\n", line)


def _model(label: Label, score: Score | None) -> str:
    has = "has its label" if label.certified else "has no label"
    said = f"{label.name} ({label.owner or 'unowned'}) {has}. {label.reason}"
    return f"{said} {score_sentence(score)}" if score else said


def _exposure(each: ExposureStatus) -> str:
    names = ", ".join(label.name for label in each.in_the_way)
    return " ".join(filter(None, (each.answer, names and f"In the way: {names}.", each.uncovered)))


def _periods(states: Iterable[ModelState]) -> Iterable[str]:
    """Newest first."""
    answer = gathered(
        (closed.period, ModelPeriod(subject=state.subject, name=state.name, state=closed.state))
        for state in states
        for closed in state.periods
    )
    for period in reversed(answer.periods):
        yield f"{headline(period)} " + ", ".join(f"{m.name}: {m.state}" for m in period.models)
