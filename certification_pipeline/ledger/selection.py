"""Lets a project's selector choose among the models that the ledger knows."""

from collections.abc import Mapping, Sequence

from certification_pipeline.errors import InputError
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Relation


def known_models(ledger: Ledger) -> dict[str, ModelState]:
    """Also those outside `applies_to`, which have no events."""
    at_head = (node for node in ledger.nodes_at_head() if node.startswith("model."))
    return {subject: ModelState(subject) for subject in at_head} | ledger.states()


def select(known: Mapping[str, ModelState], selectors: Sequence[str]) -> list[ModelState]:
    """A former name means the renamed model. One that is out of scope counts if no other does."""
    project = Project("", "", {subject: _as_model(state) for subject, state in known.items()})
    chosen: dict[str, ModelState] = {}
    for selector in selectors:
        meant = [_as_named_now(known, model.unique_id) for model in project.select([selector])]
        chosen |= {s.subject: s for s in [state for state in meant if state.in_scope] or meant}
    return list(chosen.values())


def select_versions(known: Mapping[str, ModelState], selector: str) -> list[ModelState]:
    """One model, in all the versions that the selector means."""
    states = select(known, [selector])
    return (
        states
        if len({_as_model(state).name for state in states}) == 1
        else [_one(states, selector)]
    )


def select_one(known: Mapping[str, ModelState], selector: str) -> ModelState:
    return _one(select(known, [selector]), selector)


def _one(states: Sequence[ModelState], selector: str) -> ModelState:
    first, *others = states
    if others:
        raise InputError(
            f"`{selector}` means {len(states)} models, such as {first.subject} and "
            f"{others[0].subject}. Name one."
        )
    return first


def _as_named_now(known: Mapping[str, ModelState], subject: str) -> ModelState:
    state = known[subject]
    return _as_named_now(known, state.renamed_to) if state.renamed_to else state


def _as_model(state: ModelState) -> Model:
    name, _, version = state.name.partition(".v")
    path = (state.model and state.model.path) or ""
    relation = Relation(None, "", name)
    return Model(state.subject, name, relation, path=path, path_in_package=path, version=version)
