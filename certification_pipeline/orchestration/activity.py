"""What this Dagster is doing, as far as the sensors need to know."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import dagster as dg

from certification_pipeline.orchestration.dbt_assets import Index
from certification_pipeline.orchestration.deployment import Deployment
from certification_pipeline.orchestration.due import PRESUMED_DEAD

_STATUS = dg.DagsterRunStatus
_UNFINISHED = [_STATUS.QUEUED, _STATUS.NOT_STARTED, _STATUS.STARTING, _STATUS.STARTED]
_TIME_TO_READ_THE_HEAD = timedelta(minutes=5)


@dataclass(frozen=True)
class Activity:
    running: set[str]
    """The models that an unfinished run is about."""
    about_to_read: set[str]
    """Those of them whose run may still see the newest head."""
    jobs: set[str]


def activity(instance: dg.DagsterInstance, deployment: Deployment, now: datetime) -> Activity:
    found = Activity(set(), set(), set())
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        subjects = set(_subjects(run, deployment))
        is_ours = subjects or run.job_name.startswith("certification")
        if not is_ours or (run.status != _STATUS.QUEUED and _is_silent(instance, run, now)):
            continue
        found.jobs.add(run.job_name)
        found.running.update(subjects)
        if not record.start_time or now - _time(record.start_time) < _TIME_TO_READ_THE_HEAD:
            found.about_to_read.update(subjects)
    return found


def last_build(
    instance: dg.DagsterInstance, index: Index, subject: str, awaited: Iterable[str]
) -> datetime | None:
    """When Dagster last saw the model get new rows, or one of the awaited nodes being built."""
    nodes = {*index.refreshed_by.get(subject, ()), *awaited} & index.assets.keys()
    events = instance.get_latest_materialization_events(
        [dg.AssetKey(index.assets[node].key) for node in nodes]
    )
    return max((_time(event.timestamp) for event in events.values() if event), default=None)


def _subjects(run: dg.DagsterRun, deployment: Deployment) -> Iterator[str]:
    keys = {*(run.asset_selection or ()), *(c.asset_key for c in run.asset_check_selection or ())}
    if run.job_name == "certification" and not keys:
        keys = set(deployment.subjects)
    yield from (deployment.subjects[key] for key in keys if key in deployment.subjects)
    if run.job_name == "certification_of_new_models":
        yield from run.run_config["ops"]["certify_new_models"]["config"]["models"]  # type: ignore[index]


def _is_silent(instance: dg.DagsterInstance, run: dg.DagsterRun, now: datetime) -> bool:
    """A run whose process was killed stays `STARTED` for ever, unless Dagster monitors runs."""
    last = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return bool(last) and now - _time(last[0].timestamp) > PRESUMED_DEAD


def _time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
