"""The free gates, which always run, and the result that a model's gates add up to."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from certification_pipeline import logs
from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.pipeline.cores import spread, workers_for
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GateName, GateResult, Mode, Result, verdict_of
from certification_pipeline.settings import Settings
from certification_pipeline.sql.parsing import forget_trees

if TYPE_CHECKING:
    from certification_pipeline.project.git import Repository

DEFAULT_GATES: tuple[GateName, ...] = ("static", "catalog")
NO_SANDBOX = "`certify check` does not run the sandbox."

Progress = Callable[[str], None]
Gates = tuple[GateResult, ...]
"""One model's results."""
Judged = Mapping[str, GateResult]
"""One gate's result for each model."""

_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True)
class History:
    """What traceability looks at."""

    repository: "Repository"
    commit: str
    certified: Mapping[str, str | None] = field(default_factory=dict)
    """The commit of each model's last certified run."""
    base: str | None = None
    """A pull request's merge base, which takes the place of those."""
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
    settings: Settings = field(default_factory=Settings)
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    def judge(self, models: Sequence[Model]) -> list[tuple[Model, Gates]]:
        free: dict[GateName, Callable[[Sequence[Model]], Judged]] = {
            "static": self._static,
            "catalog": self._catalog,
            "traceability": self._traceability,
        }
        forget_trees()  # the gates share this run's parses, and a daemon must not keep the last
        judged = []
        for gate in (gate for gate in free if gate in self.gates and models):
            with logs.step(f"The {gate} gate"):
                judged.append(self.guarded(gate, free[gate], models))
        return [
            (model, tuple(g if isinstance(g, GateResult) else g[model.unique_id] for g in judged))
            for model in models
        ]

    def guarded(
        self, gate: GateName, work: Callable[..., _Outcome], *arguments: Any
    ) -> _Outcome | GateResult:
        """A gate that stops or crashes has found nothing out."""
        try:
            return work(*arguments)
        except InputError:
            raise
        except Inconclusive as error:
            doubt = error
        except Exception as error:
            crash = logs.keep_crash(error, self.settings, reads_rows=gate == "sandbox")
            doubt = Inconclusive(Reason.CRASHED, f"The {gate} gate crashed: {crash}")
        return GateResult.judge(gate, doubt=doubt)

    def result(self, model: Model, gates: Gates, mode: Mode, **about: Any) -> Result:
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
            policy = self.policy.narrowed(model.is_meant_by)
            return self.guarded("static", static.check, model, self.project, policy, self.today)

        def check_and_forget(model: Model) -> GateResult:
            result = check(model)
            forget_trees()
            return result

        is_parsed_again = not {"catalog", "sandbox"}.isdisjoint(self.gates)
        is_spread = workers_for(len(models)) > 1 and not is_parsed_again
        results = spread(check_and_forget, models) if is_spread else map(check, models)
        return {model.unique_id: result for model, result in zip(models, results, strict=True)}

    def _catalog(self, models: Sequence[Model]) -> Judged:
        from certification_pipeline.gates import catalog

        judged = catalog.check_models(self.project, models, self.policy, self.catalog, self.today)
        return {key: self._if_required(key, result) for key, result in judged.items()}

    def _if_required(self, key: str, result: GateResult) -> GateResult:
        required = self.policy.catalog.required
        if result.reason_code == Reason.NO_CATALOG and (
            required or (required is None and key in self.had_catalog)
        ):
            why = "The policy requires one" if required else "An earlier certification had one"
            reason = f"No catalog is configured. {why}, so name it with --catalog."
            return GateResult.judge("catalog", doubt=Inconclusive(Reason.CATALOG_REQUIRED, reason))
        return result

    def _traceability(self, models: Sequence[Model]) -> Judged:
        if (history := self.history) is None:
            reason = "There is no git history to trace."
            skipped = GateResult(
                gate="traceability", status="skipped", reason=reason, reason_code=Reason.NO_GIT
            )
            return {model.unique_id: skipped for model in models}
        from certification_pipeline.gates import traceability

        return traceability.check_models(
            self.project,
            models,
            self.policy,
            history.repository,
            history.commit,
            history.certified,
            history.title,
            history.base,
        )
