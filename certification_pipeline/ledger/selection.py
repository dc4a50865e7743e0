"""Lets a project's selector choose among the models that the ledger knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from certification_pipeline.errors import InputError
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.project import sketch
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline.project.selectors import is_a_search

SKETCH = "sketch"


@dataclass(frozen=True)
class KnownModels:
    states: Mapping[str, ModelState]
    """Also of those outside `applies_to`, which have no events."""
    project: Project
    """The graph of the last head that parsed, with the models that have left it."""


def known_models(ledger: Ledger, folded: Mapping[str, ModelState] | None = None) -> KnownModels:
    """An audit gives the states that it `folded` itself, since the ledger may be damaged."""
    stored = ledger.blob(SKETCH)
    project = sketch.decode(stored) if stored else Project("", "", {})
    at_head = (key for key in (*ledger.nodes_at_head(), *project.nodes) if key.startswith("model."))
    states = {subject: ModelState(subject) for subject in at_head}
    states |= ledger.states() if folded is None else folded
    gone = {key: _as_model(state) for key, state in states.items() if key not in project.nodes}
    return KnownModels(states, replace(project, nodes={**gone, **project.nodes}))


def select(known: KnownModels, selectors: Sequence[str]) -> list[ModelState]:
    """A former name means the renamed model. One that is out of scope counts if no other does."""
    chosen: dict[str, ModelState] = {}
    for selector in selectors:
        meant = [_as_named_now(known.states, m.unique_id) for m in known.project.select([selector])]
        chosen |= {s.subject: s for s in [state for state in meant if state.in_scope] or meant}
    return list(chosen.values())


def select_versions(known: KnownModels, selector: str) -> list[ModelState]:
    """One model in all its versions, or all that a search such as `tag:fees` finds."""
    states = select(known, [selector])
    names = {_as_model(state).name for state in states}
    return states if len(names) == 1 or is_a_search(selector) else [_one(states, selector)]


def select_one(known: KnownModels, selector: str) -> ModelState:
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
    relation = Relation(None, None, (state.model and state.model.relation) or name)
    return Model(state.subject, name, relation, path=path, path_in_package=path, version=version)
