"""Sensors and schedules. Each starts from the ledger, so a missed tick misses nothing."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, wraps
from typing import Any
from urllib.parse import urlsplit

import dagster as dg

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger.selection import known_models
from certification_pipeline.ledger.standing import standing
from certification_pipeline.orchestration import due, triage
from certification_pipeline.orchestration.activity import activity, last_build
from certification_pipeline.orchestration.deployment import Deployment
from certification_pipeline.orchestration.due import Attempt
from certification_pipeline.orchestration.jobs import Jobs
from certification_pipeline.orchestration.mirror import mirror
from certification_pipeline.orchestration.overview import overview_if_changed
from certification_pipeline.pipeline.branch import last_outline
from certification_pipeline.project.origin import Origin

MODELS_PER_RUN = 20
_MIRRORED_PER_TICK = 50
_REREAD_AFTER_SECONDS = 120
_DAGSTERS_INTERVAL = 5
"""Its daemon starts a sensor's ticks at least this many seconds apart."""

Context = dg.SensorEvaluationContext
Tick = dg.SensorResult | dg.SkipReason
Evaluate = Callable[[Context, Deployment, Jobs], Tick]


def build_sensors(deployment: Deployment, jobs: Jobs) -> list[dg.SensorDefinition]:
    def sensor(tick: Evaluate, *targets: object) -> dg.SensorDefinition:
        return dg.SensorDefinition(
            name=tick.__name__,
            description=tick.__doc__,
            evaluation_fn=lambda context: tick(context, deployment, jobs),
            jobs=[job for job in targets if job] or None,  # type: ignore[misc]
            minimum_interval_seconds=_poll_seconds(),
            default_status=dg.DefaultSensorStatus.RUNNING,
        )

    return [
        sensor(_watching(certification_watch_branch), jobs.read_branch),
        sensor(_watching(certification_launch), jobs.certify, jobs.certify_new),
        sensor(certification_start_triage, jobs.triage),
        sensor(certification_mirror, jobs.publish),
        sensor(certification_reload),
    ]


def _watching(evaluate: Evaluate) -> Evaluate:
    """Keeps to an interval that is shorter than Dagster's own, by looking again within a tick."""

    @wraps(evaluate)
    def watch(context: Context, deployment: Deployment, jobs: Jobs) -> Tick:
        start, interval = time.monotonic(), _poll_seconds() or 1
        tick = evaluate(context, deployment, jobs)
        for offset in range(interval, _DAGSTERS_INTERVAL, interval):
            others_wait = not context.instance.get_sensor_settings().get("use_threads")
            if others_wait or (isinstance(tick, dg.SensorResult) and tick.run_requests):
                break
            if (wait := start + offset - time.monotonic()) > 0:
                time.sleep(wait)
                tick = evaluate(context, deployment, jobs)
        return tick

    return watch


def build_schedules(deployment: Deployment, jobs: Jobs) -> list[dg.ScheduleDefinition]:
    def daily(name: str, job: Any, description: str) -> dg.ScheduleDefinition:
        def requests(_: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
            everything = _requests(deployment, jobs, _in_scope(deployment), _digest)
            yield from (request for request in everything if request.job_name == job.name)

        return dg.ScheduleDefinition(
            name,
            description=description,
            cron_schedule=os.environ.get("CERTIFY_DAILY_CRON") or "0 6 * * *",
            execution_timezone="UTC",
            job=job,
            execution_fn=requests,
            default_status=on,
        )

    on = dg.DefaultScheduleStatus.RUNNING
    schedules = [
        dg.ScheduleDefinition(
            "certification_hourly", cron_schedule="17 * * * *", job=jobs.publish, default_status=on
        ),
        daily(
            "certification_daily_new_models",
            jobs.certify_new,
            "Certifies again the models that this code location has not loaded yet.",
        ),
    ]
    if jobs.certify:
        again = "Certifies every model again, since data drifts under unchanged code."
        schedules.append(daily("certification_daily", jobs.certify, again))
    return schedules


def certification_watch_branch(context: Context, deployment: Deployment, jobs: Jobs) -> Tick:
    """Starts a run that reads each new head of the policy's branch."""
    if not (origin := Origin.of(deployment.settings)):
        return dg.SkipReason("The project is not in a git repository.")
    with deployment.ledger() as ledger:
        now, outline = ledger.now(), last_outline(ledger)
        try:
            branch = outline.branch if outline and origin.url else origin.branch()
            commit = origin.head(branch)
        except Inconclusive as unseen:
            return dg.SkipReason(unseen.reason)
        if ledger.confirm_head(commit, now):
            return dg.SensorResult(skip_reason=f"{branch} is at {commit[:8]}.", cursor=" ")
    launched, _, at = (context.cursor or " ").partition(" ")
    is_running = jobs.read_branch.name in activity(context.instance, deployment, now).jobs
    if launched == commit and (is_running or now.timestamp() - float(at) < _REREAD_AFTER_SECONDS):
        return dg.SkipReason(f"{commit[:8]} is being read.")
    config = {"branch": branch, "commit": commit, "seen_at": now.isoformat()}
    request = dg.RunRequest(
        run_config={"ops": {"read_branch": {"config": config}}},
        tags={"commit": commit, "dagster/priority": "10"},
    )
    return dg.SensorResult([request], cursor=f"{commit} {now.timestamp()}")


def certification_launch(context: Context, deployment: Deployment, jobs: Jobs) -> Tick:
    """Certifies what has no verdict on its present code, or what a build or a commit may mend."""
    with deployment.ledger() as ledger:
        # In this order, a run that ends in between is seen by one of the two.
        busy = activity(context.instance, deployment, ledger.now())
        states, head, now = ledger.states(), ledger.last_head(), ledger.now()
    last = {key: Attempt(*fields) for key, fields in json.loads(context.cursor or "{}").items()}
    built = partial(last_build, context.instance, deployment.index)
    launched: dict[str, Attempt] = {}
    for subject, state in states.items():
        if not head or subject in (busy.about_to_read if state.schedule.due else busy.running):
            continue
        need = due.need_of(state, now, head.commit, built)
        if need and (attempt := due.next_attempt(need, last.get(subject), now)):
            launched[subject] = attempt
    if not launched:
        return dg.SkipReason("No model needs a run.")

    def run_key(chunk: Sequence[str]) -> str:
        return _digest([(key, launched[key].need, launched[key].number) for key in chunk])

    requests = _requests(deployment, jobs, launched, run_key)
    return dg.SensorResult(requests, cursor=json.dumps(last | launched))


def certification_start_triage(context: Context, deployment: Deployment, jobs: Jobs) -> Tick:
    """Triages each certification that failed, or is still inconclusive after its retries."""
    if requests := triage.requests(deployment):
        return dg.SensorResult(requests)
    return dg.SkipReason("Every failure has been triaged.")


def certification_mirror(context: Context, deployment: Deployment, jobs: Jobs) -> Tick:
    """Shows in the UI and in DataHub what happened outside Dagster's runs, such as an expiry."""
    compared: dict[str, str] = json.loads(context.cursor or "{}")
    with deployment.ledger() as ledger:
        states, now = ledger.states(), ledger.now()
        busy = activity(context.instance, deployment, now)
        if jobs.read_branch.name in busy.jobs:
            return dg.SkipReason("A new head is being read. That run shows what it changes.")
        marks = {
            key: f"{standing(states[key], now).code} {states[key].position}"
            for key in deployment.keys
            if key in states and key not in busy.running
        }
        # What has moved in the ledger comes first. The rest take turns, since Dagster's own runs
        # change what it shows.
        turn = {key: number for number, key in enumerate(compared)}
        waiting = sorted(marks, key=lambda k: (marks[k] == compared.get(k), turn.get(k, 0)))
        chosen = waiting[:_MIRRORED_PER_TICK]
        label_moved = mirror(context.instance, deployment, ledger, chosen)
        project = known_models(ledger, states).project
    others = {key: compared[key] for key in waiting[_MIRRORED_PER_TICK:] if key in compared}
    return dg.SensorResult(
        [dg.RunRequest()] if label_moved and _has_audience(deployment) else [],
        cursor=json.dumps(others | {key: marks[key] for key in chosen}),
        asset_events=overview_if_changed(context.instance, states, project, now),
    )


def certification_reload(context: Context, deployment: Deployment, jobs: Jobs) -> Tick:
    """Reloads this code location when the branch gains or loses a model."""
    wanted, origin = _in_scope(deployment), context.code_location_origin
    if not wanted or wanted == sorted(deployment.keys) or context.cursor == _digest(wanted):
        return dg.SkipReason("There is nothing new to load.")
    if not deployment.url or not origin:
        return dg.SkipReason("Set CERTIFY_DAGSTER_URL, or reload by hand, to see new models.")
    from dagster_graphql import DagsterGraphQLClient

    url = urlsplit(deployment.url)
    client = DagsterGraphQLClient(
        url.netloc + url.path, use_https=url.scheme == "https", timeout=45
    )
    client.reload_repository_location(origin.location_name)
    return dg.SensorResult(skip_reason="Reloaded.", cursor=_digest(wanted))


def _in_scope(deployment: Deployment) -> list[str]:
    with deployment.ledger() as ledger:
        return sorted(key for key, state in ledger.states().items() if state.in_scope)


def _requests(
    deployment: Deployment,
    jobs: Jobs,
    subjects: Iterable[str],
    run_key: Callable[[Sequence[str]], str],
) -> list[dg.RunRequest]:
    """To ask for an asset that is not loaded would fail the tick, so those have their own job."""
    wanted = set(subjects)
    loaded = [
        dg.RunRequest(
            run_key(chunk),
            job_name=jobs.certify.name,
            asset_selection=[deployment.keys[key] for key in chunk],
        )
        for chunk in _chunks(sorted(wanted & deployment.keys.keys()))
    ]
    new = [
        dg.RunRequest(
            run_key(chunk),
            job_name=jobs.certify_new.name,
            run_config={"ops": {"certify_new_models": {"config": {"models": chunk}}}},
        )
        for chunk in _chunks(sorted(wanted - deployment.keys.keys()))
    ]
    return loaded + new


def _has_audience(deployment: Deployment) -> bool:
    from certification_pipeline.publish import require_destination

    with suppress(InputError):
        require_destination(deployment.settings)
        return True
    return False


def _poll_seconds() -> int:
    text = os.environ.get("CERTIFY_POLL_SECONDS") or "30"
    if not text.isdecimal():
        raise InputError(f"CERTIFY_POLL_SECONDS is `{text}`, which is not a whole number.")
    return int(text)


def _chunks(subjects: list[str]) -> list[list[str]]:
    return [subjects[i : i + MODELS_PER_RUN] for i in range(0, len(subjects), MODELS_PER_RUN)]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
