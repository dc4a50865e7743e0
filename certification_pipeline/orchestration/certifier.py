"""Hands each step its model's result, from one dbt process for the whole run where it can."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING
from uuid import NAMESPACE_OID, uuid5

import dagster as dg

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.orchestration.deployment import Deployment, started_by
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GATES, GateName, Result
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Warehouse

if TYPE_CHECKING:
    from dagster_gcp import BigQueryResource

    from certification_pipeline.orchestration.bigquery import SandboxBigQuery

CERTIFIER = "certification_certifier"
_BIGQUERY = "certification_bigquery"

Context = dg.AssetExecutionContext | dg.OpExecutionContext


class Certifier:
    def __init__(
        self, deployment: Deployment, cleanup: ExitStack, bigquery: "SandboxBigQuery | None"
    ) -> None:
        self._deployment = deployment
        self._bigquery = bigquery
        self._cleanup = cleanup
        self._batch: Collection[str] = ()
        self._coming: Iterator[Result] = iter(())
        self._early: dict[str, Result] = {}
        self._refusal: Inconclusive | InputError | None = None

    def certify(self, subject: str, context: dg.AssetExecutionContext) -> Result:
        if subject not in self._batch:
            self._batch = self._batch_of(subject, context)
            self._coming, self._refusal = self.results(sorted(self._batch), GATES, context), None
        while subject not in self._early:
            try:
                result = next(self._coming)
            except StopIteration:
                raise self._refusal or _gone(subject) from None
            except (Inconclusive, InputError) as refusal:
                self._refusal = refusal
            else:
                self._early[result.subject] = result
        return self._early[subject]

    def rehearse(self, subject: str, gates: Collection[GateName], context: Context) -> Result:
        if results := list(self.results([subject], gates, context)):
            return results[0]
        raise _gone(subject)

    def results(
        self, subjects: Sequence[str], gates: Collection[GateName], context: Context
    ) -> Iterator[Result]:
        from certification_pipeline.pipeline.run import RunRequest, results

        request = RunRequest(
            subjects,
            gates,
            at_head=True,
            skip_missing=True,
            started_by=started_by(context.run),
            link=self._deployment.link(context.run),
            batch=uuid5(NAMESPACE_OID, f"{context.run.run_id} {context.retry_number}"),
            one_at_a_time=True,  # the pool bounds runs, so a run holds one sandbox
            open_warehouse=self.open_warehouse,
        )
        coming = results(self._deployment.settings, request, dg.get_dagster_logger().info)
        return self._cleanup.enter_context(closing(coming))

    def open_warehouse(self, target: Target, policy: SandboxPolicy) -> Warehouse:
        if target.type != "bigquery":
            return open_warehouse(target, policy)
        from certification_pipeline.orchestration.bigquery import SandboxBigQuery  # slow

        return (self._bigquery or SandboxBigQuery()).open_warehouse(target, policy)

    def _batch_of(self, subject: str, context: dg.AssetExecutionContext) -> set[str]:
        """The run's other models too, unless they run elsewhere or wait for a dbt build in it."""
        job, ours = context.job_def, self._deployment.subjects
        keys = set(job.asset_layer.executable_asset_keys)
        steps = context.run.step_keys_to_execute
        is_whole = steps is None or len(steps) == len(job.nodes)
        if job.executor_def.name == "in_process" and is_whole and keys <= ours.keys():
            return {subject, *(ours[key] for key in keys)} - self._early.keys()
        return {subject}


def certifier_of(context: Context) -> Certifier:
    certifier: Certifier = getattr(context.resources, CERTIFIER)
    return certifier


def resources(deployment: Deployment, bigquery: "BigQueryResource | None") -> dict[str, object]:
    @dg.resource(
        description="Runs the gates for the steps of one run.",
        required_resource_keys={_BIGQUERY} if bigquery else None,
    )
    def certifier(context: dg.InitResourceContext) -> Iterator[Certifier]:
        with ExitStack() as cleanup:
            yield Certifier(
                deployment, cleanup, getattr(context.resources, _BIGQUERY) if bigquery else None
            )

    if not bigquery:
        return {CERTIFIER: certifier}
    from certification_pipeline.orchestration.bigquery import SandboxBigQuery

    return {CERTIFIER: certifier, _BIGQUERY: SandboxBigQuery(**dict(bigquery))}


def _gone(subject: str) -> Inconclusive:
    return Inconclusive(Reason.MODEL_REMOVED, f"The head of the branch no longer has {subject}.")
