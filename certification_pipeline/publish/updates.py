"""What must be written for one model's dataset to agree with the ledger."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Self

from certification_pipeline.ledger.events import Entry, Published, RunFinished
from certification_pipeline.ledger.standing import ModelState
from certification_pipeline.publish.assertions import Assertion
from certification_pipeline.publish.destinations import Proposal
from certification_pipeline.publish.results import DESCRIPTIONS, LABEL, gate_results, label_results


class Mark(NamedTuple):
    """What the ledger remembers of a delivery."""

    dataset: str = ""
    label_results: int = 0
    tag: str = ""

    @classmethod
    def of(cls, published: Published | None) -> Self:
        return cls(*json.loads(published.label)) if published else cls()

    def __str__(self) -> str:
        return json.dumps(self)


@dataclass
class Update:
    mark: Mark
    proposals: list[Proposal] = field(default_factory=list)
    shown: dict[Assertion, bool] = field(default_factory=dict)
    """The assertions to show or retire once the proposals are in."""


def assertions_of(dataset: str) -> list[Assertion]:
    return [Assertion(dataset, check) for check in DESCRIPTIONS]


def update_of(
    state: ModelState,
    entries: Sequence[Entry],
    now: datetime,
    dataset: str,
    tag: str,
    last: Published | None,
    receipt: int,
    shown: Mapping[Assertion, bool],
) -> Update:
    """`last` is the delivery on record, and `receipt` and `shown` what the destination has."""
    mark = Mark.of(last)
    has_lost_data = last and (receipt < last.through or Assertion(dataset, LABEL) not in shown)
    if mark.dataset != dataset or has_lost_data:
        last, mark = None, Mark()
    labels = label_results(state.subject, entries, now)
    results = [
        *gate_results(entry for entry in entries if last is None or entry.position > last.through),
        *((LABEL, result) for result in labels[mark.label_results :]),
    ]
    update = Update(Mark(dataset, len(labels), tag))
    checks = dict.fromkeys(check for check, _ in results)
    for check in checks:
        update.proposals += Assertion(dataset, check).declare(DESCRIPTIONS[check])
    update.proposals += [Assertion(dataset, check).report(result) for check, result in results]
    if labels and (results or mark != update.mark):
        update.proposals += Assertion(dataset, LABEL).declare(
            DESCRIPTIONS[LABEL], through=state.position
        )
    current = {*_gates_last_run(state, entries), *([LABEL] if labels else [])}
    for assertion in assertions_of(dataset):
        wanted = state.in_scope and assertion.check in current
        if (assertion in shown or assertion.check in checks) and shown.get(assertion) != wanted:
            update.shown[assertion] = wanted
    return update


def _gates_last_run(state: ModelState, entries: Sequence[Entry]) -> list[str]:
    """A gate that is now skipped must not go on showing its last pass."""
    latest = (
        entry
        for entry in entries
        if isinstance(entry.event, RunFinished) and entry.event.outcome == state.last_finished
    )
    return [check for check, _ in gate_results(latest)]
