"""Follows a model to a new unique id: after a rename, a first version or a new project name."""

from collections.abc import Mapping
from types import MappingProxyType

from certification_pipeline.ledger.events import FormerName, ModelAtHead, Outcome, Rename
from certification_pipeline.ledger.state import ModelState


def former_names(
    states: Mapping[str, ModelState],
    in_scope: Mapping[str, ModelAtHead],
    successors: Mapping[str, str] = MappingProxyType({}),
) -> dict[str, str]:
    """For each model that arrives in scope and is no new model, the unique id that it had.

    `successors` are pairs of the same kind, which only the models' code could show.
    """
    staying = {subject for subject in in_scope if subject in states and states[subject].in_scope}
    arriving = {subject: in_scope[subject] for subject in sorted(in_scope.keys() - staying)}
    gone = {
        subject: state.model
        for subject, state in states.items()
        if state.model and subject not in in_scope and not state.renamed_to
    }
    leaving = [subject for subject in gone if states[subject].in_scope]
    found = {new: old for new, old in successors.items() if new in arriving and old in gone}
    for is_same, candidates in (
        (_same_relation, [*leaving, *gone]),
        (_same_name, leaving),
        (_same_table_name, leaving),
    ):
        for new, model in arriving.items():
            free = (old for old in candidates if old not in found.values())
            if new not in found and (
                old := next((o for o in free if is_same(gone[o], model)), None)
            ):
                found[new] = old
    return found


def carried_from(state: ModelState, is_successor: bool = False) -> Rename:
    """A successor may be certified on its own table, as any new model may."""
    label, certified = state.label, _before_all(state.label.last_certified)
    if certified and is_successor:
        certified = certified.model_copy(update={"relation": None})
    return Rename(
        formerly=(*state.formerly, FormerName(subject=state.subject, through=state.position + 1)),
        hold=label.hold,
        deciding=_before_all(label.deciding),
        last_certified=certified,
        had_catalog=label.had_catalog,
        periods=state.periods,
    )


def _before_all(run: Outcome | None) -> Outcome | None:
    return run and run.model_copy(update={"position": 0})


def _same_relation(old: ModelAtHead, new: ModelAtHead) -> bool:
    return old.relation is not None and old.relation.lower() == (new.relation or "").lower()


def _same_name(old: ModelAtHead, new: ModelAtHead) -> bool:
    """A first version gets a table of its own, unless it is given an alias."""
    return old.name in (new.name, new.name.rpartition(".v")[0])


def _same_table_name(old: ModelAtHead, new: ModelAtHead) -> bool:
    """A developer's profile, with which a head may be read, has its own database and schema."""
    old_table, new_table = ((m.relation or "").rpartition(".")[2].lower() for m in (old, new))
    return old_table == new_table != ""
