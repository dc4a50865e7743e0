"""Compiles for the sandbox gate, and runs it on each model that the free gates let through."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from certification_pipeline import logs
from certification_pipeline.compare import measures_of
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates import sandbox
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.gates.sandbox import Preview, SandboxRun
from certification_pipeline.ledger import Ledger
from certification_pipeline.overlay import reached_by
from certification_pipeline.pipeline.budget import Budget
from certification_pipeline.pipeline.gates import Gates, Runner
from certification_pipeline.pipeline.request import RunRequest
from certification_pipeline.pipeline.warehouse import Refusal, usable
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GATES, GateResult
from certification_pipeline.warehouses.base import Assignment, Warehouse

_DID = {"failed": "failed", "inconclusive": "was inconclusive"}


@dataclass(frozen=True)
class Job:
    """One model's sandbox, with its tests compiled."""

    project: Project
    policy: Policy
    run: SandboxRun


@dataclass(frozen=True)
class Sandboxes:
    workspace: Workspace
    warehouse: Warehouse | Refusal
    request: RunRequest
    runs: Mapping[str, SandboxRun]
    """By the model's unique id."""
    project: Project

    @classmethod
    def compile(
        cls,
        workspace: Workspace,
        warehouse: Warehouse | Refusal,
        request: RunRequest,
        runs: Mapping[str, SandboxRun],
        also: Collection[str] = (),
    ) -> Self:
        """The models, what their sandboxes may overlay, and `also` what the free gates read."""
        project = workspace.project
        missing = _missing(workspace, warehouse, runs)
        runs = {
            key: run if run.certifies else replace(run, changed=run.changed | missing)
            for key, run in runs.items()
        }
        tested = {key for model in runs for t in project.models[model].tests for key in t.parents}
        stale = {key for run in runs.values() for key in (*run.changed, *run.awaited)}
        others = {*also, *reached_by(project, stale, {*runs, *tested})}
        sandboxes = cls(workspace, warehouse, request, runs, project)
        connection = sandboxes._connection if sandboxes._may_connect else None
        with logs.step("Compile"):
            return replace(
                sandboxes, project=workspace.compile([*runs, *sorted(others)], connection)
            )

    def after(
        self, runner: Runner, earlier: Sequence[tuple[Model, Gates]], ledger: Ledger | None
    ) -> Iterator[tuple[Model, Gates]]:
        """Each model with the sandbox's result among the others, as soon as it has it."""
        pii = PiiTracer(self.project, runner.policy, runner.catalog)
        budget = Budget.of(self.workspace, self.warehouse, None if self.request.dry_run else ledger)

        def previewed(model: Model, gates: Gates) -> Preview | GateResult:
            if stopped := self._stopped_by(model, gates):
                return stopped
            return runner.guarded("sandbox", self._preview, model, self.project)

        def compiled(model: Model, seen: Preview | GateResult) -> Job | GateResult:
            if isinstance(seen, GateResult):
                return seen
            return runner.guarded("sandbox", self.job, model, pii, seen)

        def checked(model: Model, job: Job | GateResult) -> GateResult:
            if isinstance(job, GateResult):
                return self._unrun(model, job, budget)
            return runner.guarded("sandbox", self._check, model, job, budget)

        models, free = [model for model, _ in earlier], [gates for _, gates in earlier]
        # This thread talks to dbt, while others wait for the warehouse.
        with self._threads(len(models)) as in_threads:
            previews = in_threads(previewed, models, free)
            results = in_threads(checked, models, map(compiled, models, previews))
            for model, gates, result in zip(models, free, results, strict=True):
                yield model, tuple(sorted([*gates, result], key=lambda g: GATES.index(g.gate)))

    @contextmanager
    def _threads(self, models: int) -> Iterator[Callable[..., Iterator[Any]]]:
        """A `map` that keeps the warehouse as busy as it may be."""
        warehouse = self.warehouse
        if isinstance(warehouse, Refusal) or self.request.one_at_a_time or models == 1:
            yield map
            return
        with ThreadPoolExecutor(warehouse.concurrency) as pool:
            try:
                yield pool.map
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                warehouse.cancel()
                raise

    def _preview(self, model: Model, project: Project) -> Preview:
        run = self.runs[model.unique_id]
        return sandbox.preview(model, project, self._policy(model), usable(self.warehouse), run)

    def _policy(self, model: Model) -> Policy:
        return self.workspace.policy.narrowed(model.is_meant_by)

    def _connection(self, node: Node) -> Mapping[str, Any]:
        """What dbt runs to compile a node counts against the cap of a model that needs it."""
        key = node.unique_id
        readers = (own for own in self.runs if key in self.project.ancestors([own]))
        payer = key if key in self.runs else next(readers, next(iter(self.runs)))
        return usable(self.warehouse).compile_output(self._assignment(self.project.models[payer]))

    def _assignment(self, model: Model) -> Assignment:
        return self.runs[model.unique_id].assignment(model, self._policy(model))

    @property
    def _may_connect(self) -> bool:
        return not (isinstance(self.warehouse, Refusal) or self.request.dry_run)

    def _unrun(self, model: Model, result: GateResult, budget: Budget) -> GateResult:
        """With what dbt spent on compiling a model whose sandbox did not start."""
        if isinstance(self.warehouse, Refusal):
            return result
        receipt = self.warehouse.compile_receipt(self._assignment(model))
        budget.count(receipt.bytes_billed)
        cost = sandbox.cost_of(receipt, self.warehouse, self.workspace.policy)
        return result.model_copy(update={"sandbox": cost}) if receipt.jobs else result

    def _stopped_by(self, model: Model, earlier: Gates) -> GateResult | None:
        blocking = [result for result in earlier if result.blocks]
        # For a model that did not compile, the sandbox spends nothing, and it names the real cause.
        if (
            not blocking
            or self.request.keep_going
            or model.unique_id in self.project.compile_failures
        ):
            return None
        gates = " and ".join(f"{result.gate} gate {_DID[result.status]}" for result in blocking)
        return GateResult(
            gate="sandbox",
            status="not_run",
            reason=f"The {gates}.",
            reason_code=Reason.EARLIER_GATE,
        )

    def job(self, model: Model, pii: PiiTracer, seen: Preview | None = None) -> Job:
        """Tests are compiled last, as in `dbt build`, so that they see the candidate's columns."""
        project, policy, run = self.project, self._policy(model), self.runs[model.unique_id]
        seen = seen or self._preview(model, project)
        try:
            run = replace(run, pii_columns=frozenset(pii.columns(model)))
        except Inconclusive:  # any column may hold PII, so neither a row nor a total is shown
            run = replace(run, pii_columns=frozenset(measures_of(model)))
            policy = _with_sandbox(policy, sample_rows=0)
        connection = self._connection(model) if self._may_connect else None
        with logs.step(f"Compile the tests of {model.label}"):
            # A macro such as `star` asks for a parent's columns, and must get the branch's.
            for _ in range(len(seen.nodes) - 1):
                others = {r: names for r, names in seen.columns.items() if r != model.relation}
                earlier, project = project, self.workspace.compile(seen.nodes, connection, others)
                if all(project.compiled.get(k) == earlier.compiled.get(k) for k in seen.nodes):
                    break
                seen = self._preview(model, project)
            tested = [
                *(project.nodes[k] for k in seen.nodes),
                *project.inlined_parents(model.parents),
            ]
            if model.relation in seen.columns:
                project = self.workspace.compile_tests(project, tested, seen.columns, connection)
        return Job(project, policy, run)

    def _check(self, model: Model, job: Job, budget: Budget) -> GateResult:
        with (
            budget.allowance(self._assignment(model)) as allowed,
            logs.step(f"The sandbox of {model.label}"),
        ):
            cap = allowed.assignment.policy.max_bytes_billed
            policy = _with_sandbox(job.policy, max_bytes_billed=cap)
            result = sandbox.check(model, job.project, policy, allowed.warehouse, job.run)
            allowed.billed = (result.sandbox and result.sandbox.bytes_billed) or 0
        if why := allowed.cause_of(result.reason_code):
            return result.model_copy(update={"reason": why.reason, "reason_code": why.code})
        if self.request.before_merge and result.reason_code == Reason.WAITING_FOR_PRODUCTION:
            return result.model_copy(update={"status": "skipped"})
        return result


def _missing(
    workspace: Workspace, warehouse: Warehouse | Refusal, runs: Mapping[str, SandboxRun]
) -> set[str]:
    """Only a rehearsal builds what production lacks."""
    rehearsed = {key: run for key, run in runs.items() if not run.certifies}
    if not rehearsed or isinstance(warehouse, Refusal):
        return set()
    assignment = Assignment(
        "parents", workspace.policy.sandbox, next(iter(rehearsed.values())).run_id
    )
    with suppress(Inconclusive), warehouse.session(assignment) as session:
        return sandbox.missing_parents(workspace.project, rehearsed, session)
    return set()


def _with_sandbox(policy: Policy, **settings: Any) -> Policy:
    return policy.model_copy(update={"sandbox": policy.sandbox.model_copy(update=settings)})
