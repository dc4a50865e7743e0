"""What the commands about periods share: the branch's head, and production as it names it."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.selection import known_models, select
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.overlay import error_text
from certification_pipeline.pipeline import branch
from certification_pipeline.pipeline.branch import SeenHead
from certification_pipeline.policy import Policy
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.reasons import Reason
from certification_pipeline.report.periods import Period
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses.base import Assignment, QueryError


def look_up(settings: Settings, ledger: Ledger) -> SeenHead:
    if not (origin := Origin.of(settings)):
        raise InputError("The project is not in a git repository. Check --project-dir or --repo.")
    return branch.look_up(origin, ledger)


def of_production(settings: Settings) -> Settings:
    return replace(settings, target=None, policy=None)


def known_periods(ledger: Ledger) -> list[Period]:
    return [each.period for state in ledger.states().values() for each in state.periods]


def states_with(name: str | None, selectors: Sequence[str], ledger: Ledger) -> list[ModelState]:
    """The models that have this period, or any. Each selector must mean at least one of them."""
    having = {
        subject: state
        for subject, state in ledger.states().items()
        if (state.period(name) if name else state.periods)
    }
    chosen = {}
    for selector in selectors:
        meant = [s for s in select(known_models(ledger), [selector]) if s.subject in having]
        if not meant:
            what = f"{name} has not" if name else "No period has"
            raise InputError(f"{what} been closed for `{selector}`.")
        chosen.update({state.subject: state for state in meant})
    return list((chosen or having).values())


def assignment_for(model: Model, policy: Policy, commit: str) -> Assignment:
    limits = policy.narrowed(model.is_meant_by).sandbox
    cap = policy.close.max_bytes_billed or limits.max_bytes_billed
    limits = limits.model_copy(update={"max_bytes_billed": cap})
    return Assignment(model.unique_id, limits, uuid4().hex, commit)


def explained(trouble: Inconclusive | QueryError) -> Inconclusive:
    if isinstance(trouble, QueryError):
        return Inconclusive(Reason.WAREHOUSE_ERROR, error_text(trouble, ""))
    if trouble.code in (Reason.OVER_CAP, Reason.CAP_EXCEEDED):
        advice = "For closing and verifying alone, set `close.max_bytes_billed`."
        return Inconclusive(trouble.code, f"{trouble} {advice}")
    return trouble
