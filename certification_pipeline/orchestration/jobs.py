"""The jobs. dbt, DataHub and the warehouse are reached from here, never from a sensor's tick."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.selection import known_models, select_one
from certification_pipeline.orchestration.certifier import CERTIFIER, certifier_of
from certification_pipeline.orchestration.deployment import POOL, Deployment
from certification_pipeline.orchestration.mirror import announce
from certification_pipeline.orchestration.triage import triage_job
from certification_pipeline.pipeline import branch
from certification_pipeline.project.origin import Origin
from certification_pipeline.render import mutation, periods
from certification_pipeline.report import GATES


class NewHead(dg.Config):
    branch: str
    commit: str
    seen_at: str


class Models(dg.Config):
    models: list[str] = Field(description="dbt unique ids.")


class Decision(dg.Config):
    model: str = Field(description="The model's name or unique id.")
    reason: str = Field(description="Why. It stays on the record.")
    by: str = Field(description="Your name, for the record.")


class Selection(dg.Config):
    models: list[str] = Field([], description="As on the command line. Default: all.")


class Closing(Selection):
    period: str = Field(description="Such as 2026-11, 2026-Q4 or 2026.")
    by: str = Field(description="Your name, for the record.")
    key: str | None = Field(None, description="The preparer's SSH key, a file on the worker.")
    first: str | None = Field(None, description="For a period with a name of your own.")
    last: str | None = Field(None, description="Its last day, such as 2026-11-27.")


@dataclass(frozen=True)
class Jobs:
    certify: Any
    """Empty if no model is loaded. Dagster does not export the type of an asset job."""
    certify_new: dg.JobDefinition
    read_branch: dg.JobDefinition
    publish: dg.JobDefinition
    triage: dg.JobDefinition
    by_hand: list[dg.JobDefinition]
    """Those that only a person launches."""

    @property
    def all(self) -> list[Any]:
        automatic = (self.certify, self.certify_new, self.read_branch, self.publish, self.triage)
        return [*filter(None, automatic), *self.by_hand]


def build_jobs(deployment: Deployment) -> Jobs:
    @dg.op(pool=POOL, required_resource_keys={CERTIFIER})
    def certify_new_models(context: dg.OpExecutionContext, config: Models) -> None:
        """Certifies models that this code location has not loaded yet."""
        with as_failure(), deployment.ledger() as ledger:
            results = list(certifier_of(context).results(config.models, GATES, context))
            deployment.publish(ledger, config.models)
        if others := [f"{r.name}: {r.verdict}" for r in results if r.verdict != "certified"]:
            raise dg.Failure(", ".join(others))

    @dg.op
    def read_branch(context: dg.OpExecutionContext, config: NewHead) -> None:
        """Records a new head, and withdraws the labels of the models that it changes."""
        with as_failure(), deployment.ledger() as ledger:
            origin, before = Origin.of(deployment.settings), ledger.states()
            assert origin
            origin.branch()  # brings a copy of a remote repository up to date
            origin.fetch(config.branch, config.commit)
            seen_at = datetime.fromisoformat(config.seen_at)
            head = branch.SeenHead(origin, config.branch, config.commit, seen_at)
            branch.record_if_new(deployment.settings, head, ledger)
            changed = [key for key, state in ledger.states().items() if state != before.get(key)]
            context.log.info(f"{config.commit[:8]} affects {len(changed):,} models.")
            announce(context.instance, deployment, ledger, changed)

    @dg.op
    def publish_from_ledger() -> None:
        """Makes DataHub agree with the ledger, tells owners, and deletes expired sample rows."""
        with as_failure(), deployment.ledger() as ledger:
            ledger.purge_samples()
            if not deployment.publish(ledger):
                raise dg.Failure("Not everything was delivered. The next run tries again.")

    @dg.op(pool=POOL, required_resource_keys={CERTIFIER})
    def close_period(context: dg.OpExecutionContext, config: Closing) -> None:
        """Rebuilds a period from its sources, and records its figures if production agrees."""
        from certification_pipeline.pipeline.close import CloseRequest, close

        with as_failure(), deployment.ledger() as ledger:
            request = CloseRequest(
                config.period,
                config.models,
                _day(config.first),
                _day(config.last),
                Path(config.key) if config.key else None,
                _named(config.by),
                certifier_of(context).open_warehouse,
            )
            answer = close(deployment.settings, request, context.log.info)
            subjects = [model.subject for period in answer.periods for model in period.models]
            announce(context.instance, deployment, ledger, subjects)
        _conclude(context, periods.text(answer), answer.exit_code)

    @dg.op(pool=POOL, required_resource_keys={CERTIFIER})
    def mutate_models(context: dg.OpExecutionContext, config: Selection) -> None:
        """Plants mistakes in the models, and records how many of them their tests catch."""
        from certification_pipeline.pipeline.mutate import MutateRequest, mutate

        open_warehouse = certifier_of(context).open_warehouse
        request = MutateRequest(config.models, at_head=True, open_warehouse=open_warehouse)
        with as_failure(), deployment.ledger() as ledger:
            answer = mutate(deployment.settings, request, context.log.info)
            announce(
                context.instance, deployment, ledger, [model.subject for model in answer.models]
            )
        _conclude(context, mutation.text(answer), answer.exit_code(None))

    def decide(name: str, description: str, record: Callable[..., bool | None]) -> dg.OpDefinition:
        @dg.op(name=name, description=description)
        def decision(context: dg.OpExecutionContext, config: Decision) -> None:
            with as_failure(), deployment.ledger() as ledger:
                state = select_one(known_models(ledger), config.model)
                if record(ledger, state.subject, _named(config.by), config.reason) is False:
                    raise InputError(f"{state.name} is not on hold.")
                announce(context.instance, deployment, ledger, [state.subject])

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
        certify_new=job_of("certification_of_new_models", certify_new_models),
        read_branch=job_of("certification_read_branch", read_branch),
        publish=job_of("certification_publish", publish_from_ledger),
        triage=triage_job(deployment),
        by_hand=[
            job_of("certification_hold", hold),
            job_of("certification_release", release),
            job_of("certification_close", close_period),
            job_of("certification_mutate", mutate_models),
        ],
    )


def job_of(name: str, op: dg.OpDefinition) -> dg.JobDefinition:
    @dg.job(name=name, description=op.description, executor_def=dg.in_process_executor)
    def job() -> None:
        op()

    return job


def _conclude(context: dg.OpExecutionContext, text: str, exit_code: int) -> None:
    """The run fails where the command would."""
    if exit_code:
        raise dg.Failure(text)
    context.log.info(text)


def _named(by: str) -> str:
    if not by.strip():
        raise InputError("`by` is blank. The record needs your name.")
    return by.strip()


def _day(text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise InputError(f"`{text}` is not a date such as 2026-11-27.") from None


@contextmanager
def as_failure() -> Iterator[None]:
    """Dagster shows a `Failure` as its message, with no traceback to read."""
    try:
        yield
    except (Inconclusive, InputError) as error:
        raise dg.Failure(str(error)) from None
