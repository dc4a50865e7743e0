"""The order of the gates: the free ones always, then the sandbox if they allow it."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.pipeline.cores import spread
from certification_pipeline.policy import Policy
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import mask_error
from certification_pipeline.report import GATES, GateName, GateResult, Mode, Result, verdict_of
from certification_pipeline.sql.parsing import forget_trees

if TYPE_CHECKING:
    from certification_pipeline.pipeline.sandbox import Sandbox

Progress = Callable[[str], None]
Judged = Mapping[str, GateResult]
"""One gate's result for each model."""


@dataclass(frozen=True)
class History:
    """What traceability looks at."""

    repository: Repository
    commit: str
    since: Mapping[str, str | None]
    title: str | None = None


@dataclass(frozen=True)
class Runner:
    project: Project
    policy: Policy
    gates: Collection[GateName]
    catalog: Catalog | None = None
    had_catalog: Collection[str] = ()
    """The models whose earlier certification had one."""
    history: History | None = None
    sandbox: "Sandbox | None" = None
    keep_going: bool = False
    one_at_a_time: bool = False
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    def judge(self, models: Sequence[Model]) -> Iterator[tuple[Model, tuple[GateResult, ...]]]:
        """Each model with its gates' results, as soon as it has them all."""
        free: dict[GateName, Callable[[Sequence[Model]], Judged]] = {
            "static": self._static,
            "catalog": self._catalog,
            "traceability": self._traceability,
        }
        forget_trees()  # the gates share this run's parses, and a daemon must not keep the last
        judged = [_guarded(gate, free[gate], models) for gate in free if gate in self.gates]

        def finish(model: Model) -> tuple[Model, tuple[GateResult, ...]]:
            results = [gate[model.unique_id] for gate in judged]
            if self.sandbox:
                results.append(self._sandbox(self.sandbox, model, results))
            return model, tuple(sorted(results, key=lambda result: GATES.index(result.gate)))

        if not self.sandbox or self.one_at_a_time or 1 in (self.sandbox.concurrency, len(models)):
            yield from map(finish, models)
            return
        with ThreadPoolExecutor(self.sandbox.concurrency) as pool:
            try:
                yield from pool.map(finish, models)
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self.sandbox.cancel()
                raise

    def result(
        self, model: Model, gates: tuple[GateResult, ...], mode: Mode, **about: Any
    ) -> Result:
        sql = self.project.compiled.get(model.unique_id)
        return Result(
            subject=model.unique_id,
            verdict=verdict_of(gates, mode),
            mode=mode,
            gates=gates,
            name=model.label,
            path=model.path,
            owner=model.owner,
            relation=str(model.relation),
            platform=self.project.adapter,
            compiled_sha256=hashlib.sha256(sql.encode()).hexdigest() if sql else None,
            **about,
        )

    def _static(self, models: Sequence[Model]) -> Judged:
        from certification_pipeline.gates import static

        def check(model: Model) -> GateResult:
            return static.check(model, self.project, self._policy_of(model), self.today)

        def check_and_forget(model: Model) -> GateResult:
            forget_trees()
            return _guarded_alone("static", check, model)

        if self.sandbox or (self.catalog and "catalog" in self.gates):  # they reuse its parses
            results = [_guarded_alone("static", check, model) for model in models]
        else:
            results = spread(check_and_forget, models)
        return {model.unique_id: result for model, result in zip(models, results, strict=True)}

    def _catalog(self, models: Sequence[Model]) -> Judged:
        if self.catalog is None:
            return {model.unique_id: self._without_catalog(model) for model in models}
        from certification_pipeline.gates import catalog

        return catalog.check_models(self.project, models, self.policy, self.catalog, self.today)

    def _without_catalog(self, model: Model) -> GateResult:
        required = self.policy.catalog.required
        if required or (required is None and model.unique_id in self.had_catalog):
            why = "The policy requires one" if required else "An earlier certification had one"
            reason = f"No catalog is configured. {why}, so name it with --catalog."
            return GateResult.judge("catalog", doubt=Inconclusive(Reason.CATALOG_REQUIRED, reason))
        return _skipped("catalog", Reason.NO_CATALOG, "No catalog is configured.")

    def _traceability(self, models: Sequence[Model]) -> Judged:
        if (history := self.history) is None:
            skipped = _skipped("traceability", Reason.NO_GIT, "There is no git history to trace.")
            return {model.unique_id: skipped for model in models}
        from certification_pipeline.gates import traceability

        return traceability.check_models(
            self.project,
            models,
            self.policy,
            history.repository,
            history.commit,
            history.since,
            history.title,
        )

    def _sandbox(self, sandbox: "Sandbox", model: Model, earlier: list[GateResult]) -> GateResult:
        stopped_by = [result for result in earlier if result.blocks]
        # For a model that did not compile, the sandbox spends nothing, and it names the real cause.
        is_free = model.unique_id in self.project.compile_failures
        if stopped_by and not self.keep_going and not is_free:
            gates = " and ".join(
                f"{result.gate} gate {_DID[result.status]}" for result in stopped_by
            )
            reason = f"The {gates}."
            return GateResult(
                gate="sandbox", status="not_run", reason=reason, reason_code=Reason.EARLIER_GATE
            )

        def check(model: Model) -> GateResult:
            return sandbox.check(model, self.project, self._policy_of(model), self.catalog)

        return _guarded_alone("sandbox", check, model)

    def _policy_of(self, model: Model) -> Policy:
        return self.policy.narrowed(model.is_meant_by)


_DID = {"failed": "failed", "inconclusive": "was inconclusive"}


def _guarded(
    gate: GateName, check: Callable[[Sequence[Model]], Judged], models: Sequence[Model]
) -> Judged:
    """A gate that crashes has found nothing out."""
    try:
        return check(models)
    except InputError:
        raise
    except Inconclusive as error:
        doubt = error
    except Exception as error:
        reason = f"The {gate} gate crashed: {type(error).__name__}: {mask_error(str(error))}"
        doubt = Inconclusive(Reason.CRASHED, reason)
    return {model.unique_id: GateResult.judge(gate, doubt=doubt) for model in models}


def _guarded_alone(
    gate: GateName, check: Callable[[Model], GateResult], model: Model
) -> GateResult:
    return _guarded(gate, lambda _: {model.unique_id: check(model)}, [model])[model.unique_id]


def _skipped(gate: GateName, code: Reason, reason: str) -> GateResult:
    return GateResult(gate=gate, status="skipped", reason=reason, reason_code=code)
