"""Finds the models that a person means among those that the ledger knows."""

from collections.abc import Mapping, Sequence

from certification_pipeline import globs
from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.ledger.standing import ModelState
from certification_pipeline.ledger.store import Ledger


def known_models(ledger: Ledger) -> dict[str, ModelState]:
    """Also those outside `applies_to`, which have no events."""
    return {s: ModelState(subject=s) for s in ledger.models_at_head()} | ledger.states()


def select(known: Mapping[str, ModelState], selectors: Sequence[str]) -> list[ModelState]:
    """Each name, unique id or path glob must mean at least one model."""
    chosen: dict[str, ModelState] = {}
    for selector in selectors:
        meant = {subject: state for subject, state in known.items() if _means(selector, state)}
        if not meant:
            nearest = did_you_mean(selector, {state.name for state in known.values()})
            raise InputError(f"No model matches `{selector}`.{nearest}")
        chosen |= {s: state for s, state in meant.items() if state.in_scope} or meant
    return list(chosen.values())


def select_one(known: Mapping[str, ModelState], selector: str) -> ModelState:
    first, *others = select(known, [selector])
    if others:
        raise InputError(
            f"`{selector}` means {len(others) + 1} models, such as {first.subject} and "
            f"{others[0].subject}. Name one."
        )
    return first


def _means(selector: str, state: ModelState) -> bool:
    if selector in (state.subject, state.name, state.name.partition(".")[0]):
        return True
    return bool(state.model and state.model.path and globs.matches(state.model.path, selector))
