"""Follows a model with closed periods to its new name, also where its table is new.

Without this, renaming a model would be a way to restate its figures unnoticed.
"""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher

from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.events import ModelAtHead
from certification_pipeline.ledger.renames import former_names
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.project.git import Repository
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.report.periods import ModelClose
from certification_pipeline.settings import Settings

_SHARE_OF_THE_SAME_WORDS = 0.75


def renamed(settings: Settings, workspace: Workspace, ledger: Ledger) -> dict[str, str]:
    """For each model that the ledger still knows by another unique id, that id."""
    origin = Origin.of(settings)
    found = successors(workspace, ledger, origin.repository if origin else None)
    return former_names(ledger.states(), _in_scope(workspace), found)


def successors(
    workspace: Workspace, ledger: Ledger, repository: Repository | None
) -> dict[str, str]:
    """For each new model that takes the place of one with closed periods, that one's unique id.

    These are the pairs that share neither a name nor a table. The ledger finds the others itself.
    """
    if not ledger.closes():
        return {}
    states, in_scope = ledger.states(), _in_scope(workspace)
    gone = [s for key, s in states.items() if s.closed_periods and key not in in_scope]
    if not gone:
        return {}
    followed, closes = former_names(states, in_scope, {}), ledger.closes()
    known = {*followed, *(key for key, s in states.items() if s.in_scope or s.periods)}
    new = [workspace.project.models[key] for key in in_scope.keys() - known]
    matches = []
    for state in (state for state in gone if new and state.subject not in followed.values()):
        last = state.closed_periods[-1]
        record, sql = closes[last.close].record.model(last.subject), _last_sql(state, repository)
        for model in new:
            same_words = SequenceMatcher(None, _words(sql), _words(model.raw_sql), False).ratio()
            if same_words >= _SHARE_OF_THE_SAME_WORDS or _declares_the_same(model, record):
                matches.append((same_words, model.unique_id, state.subject))
    found: dict[str, str] = {}
    for _, key, former in sorted(matches, reverse=True):
        if key not in found and former not in found.values():
            found[key] = former
    return found


def _in_scope(workspace: Workspace) -> Mapping[str, ModelAtHead]:
    return {
        model.unique_id: ModelAtHead(fingerprint="", name=model.label, relation=str(model.relation))
        for model in workspace.project.under(workspace.policy.applies_to)
        if not model.is_ephemeral
    }


def _declares_the_same(model: Model, closed: ModelClose) -> bool:
    """The same grain and the closed measures, or every closed column where there was no measure."""
    method = closed.method
    grain = {name.lower() for name in model.grain}
    figures = (*method.additive, *method.semi_additive) or closed.digests
    declared = grain | {column.name.lower() for column in model.columns}
    has_the_figures = declared.issuperset(map(str.lower, figures))
    return has_the_figures and grain == {name.lower() for name in method.key}


def _last_sql(state: ModelState, repository: Repository | None) -> str:
    run, path = state.label.last_certified, state.model and state.model.path
    text = repository.read(run.commit, path) if repository and run and run.commit and path else None
    return (text or b"").decode(errors="replace")


def _words(sql: str) -> list[str]:
    return re.findall(r"\w+", sql.lower())
