"""The jobs. dbt, DataHub and the warehouse are reached from here, never from a sensor's tick."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import dagster as dg
from pydantic import Field

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.selection import known_models, select_one
from certification_pipeline.orchestration.certifier import CERTIFIER
from certification_pipeline.orchestration.deployment import POOL, Deployment
from certification_pipeline.orchestration.mirror import mirror
from certification_pipeline.orchestration.triage import triage_job
from certification_pipeline.pipeline import branch
from certification_pipeline.project.origin import Origin
from certification_pipeline.report import GATES


class SeenHead(dg.Config):
    branch: str
    commit: str
    seen_at: str


class Models(dg.Config):
    models: list[str] = Field(description="dbt unique ids.")


class Decision(dg.Config):
    model: str = Field(description="The model's name or unique id.")
    reason: str = Field(description="Why. It stays on the record.")
    by: str = Field(description="Your name, for the record.")


@dataclass(frozen=True)
class Jobs:
    certify: Any
    """Dagster does not export the type of an unresolved asset job."""
    certify_new: dg.JobDefinition
    read_branch: dg.JobDefinition
    publish: dg.JobDefinition
    hold: dg.JobDefinition
    release: dg.JobDefinition
    triage: dg.JobDefinition

    @property
    def all(self) -> list[Any]:
        return [job for job in vars(self).values() if job]


def build_jobs(deployment: Deployment) -> Jobs:
    @dg.op(pool=POOL, required_resource_keys={CERTIFIER})
    def certify_new_models(context: dg.OpExecutionContext, config: Models) -> None:
        """Certifies models that this code location has not loaded yet."""
        with _explained(), deployment.ledger() as ledger:
            results = list(
                getattr(context.resources, CERTIFIER).results(config.models, GATES, context)
            )
            deployment.publish(ledger, config.models)
        if others := [f"{r.name}: {r.verdict}" for r in results if r.verdict != "certified"]:
            raise dg.Failure(", ".join(others))

    @dg.op
    def read_branch(context: dg.OpExecutionContext, config: SeenHead) -> None:
        """Records a new head, and withdraws the labels of the models that it changes."""
        with _explained(), deployment.ledger() as ledger:
            origin, before = Origin.of(deployment.settings), ledger.states()
            assert origin
            origin.branch()  # brings a copy of a remote repository up to date
            origin.fetch(config.branch, config.commit)
            seen_at = datetime.fromisoformat(config.seen_at)
            head = branch.SeenHead(origin, config.branch, config.commit, seen_at)
            branch.record_if_new(deployment.settings, head, ledger)
            changed = [key for key, state in ledger.states().items() if state != before.get(key)]
            context.log.info(f"{config.commit[:8]} affects {len(changed):,} models.")
            _announce(context, deployment, ledger, changed)

    @dg.op
    def publish_from_ledger() -> None:
        """Makes DataHub agree with the ledger, tells owners, and deletes expired sample rows."""
        with _explained(), deployment.ledger() as ledger:
            ledger.purge_samples()
            if not deployment.publish(ledger):
                raise dg.Failure("Not everything was delivered. The next run tries again.")

    def decide(name: str, description: str, record: Callable[..., bool | None]) -> dg.OpDefinition:
        @dg.op(name=name, description=description)
        def decision(context: dg.OpExecutionContext, config: Decision) -> None:
            with _explained(), deployment.ledger() as ledger:
                state = select_one(known_models(ledger), config.model)
                if not config.by.strip():
                    raise InputError("`by` is blank. The record needs your name.")
                if record(ledger, state.subject, config.by.strip(), config.reason) is False:
                    raise InputError(f"{state.name} is not on hold.")
                _announce(context, deployment, ledger, [state.subject])

        return decision

    hold = decide("hold_model", "Withdraws a model's label until it is released.", Ledger.hold)
    release = decide("release_model", "Ends a hold.", Ledger.release)
    return Jobs(
        certify=deployment.keys
        and dg.define_asset_job(
            "certification",
            list(deployment.keys.values()),
            description="Certifies models at the head of the branch.",
            executor_def=dg.in_process_executor,
        ),
        certify_new=_job("certification_of_new_models", certify_new_models),
        read_branch=_job("certification_read_branch", read_branch),
        publish=_job("certification_publish", publish_from_ledger),
        hold=_job("certification_hold", hold),
        release=_job("certification_release", release),
        triage=triage_job(deployment),
    )


def _job(name: str, op: dg.OpDefinition) -> dg.JobDefinition:
    @dg.job(name=name, description=op.description, executor_def=dg.in_process_executor)
    def job() -> None:
        op()

    return job


def _announce(
    context: dg.OpExecutionContext, deployment: Deployment, ledger: Ledger, subjects: list[str]
) -> None:
    if subjects:
        deployment.publish(ledger, subjects)
        mirror(context.instance, deployment, ledger, subjects)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (Inconclusive, InputError) as error:
        raise dg.Failure(str(error)) from None
