"""What must be written for one model's dataset to agree with the ledger."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Self

from certification_pipeline.ledger.events import Entry, Published, RunFinished
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.publish.assertions import Assertion, CheckResult, Stamp, millis
from certification_pipeline.publish.destinations import Proposal
from certification_pipeline.publish.results import (
    LABEL,
    gate_results,
    label_description,
    label_results,
)
from certification_pipeline.report.claims import GATE_CHECKS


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
    stamp: Stamp
    proposals: list[Proposal] = field(default_factory=list)
    shown: dict[Assertion, bool] = field(default_factory=dict)
    """The assertions to show or retire once the proposals are in."""


def assertions_of(dataset: str) -> list[Assertion]:
    return [Assertion(dataset, check) for check in (*GATE_CHECKS, LABEL)]


def update_of(
    state: ModelState,
    entries: Sequence[Entry],
    now: datetime,
    *,
    ledger_id: str | None,
    dataset: str,
    tag: str,
    last: Published | None,
    stamp: Stamp | None,
    shown: Mapping[Assertion, bool],
) -> Update:
    """`last` is the delivery on record, and `stamp` and `shown` what the destination has."""
    label, mark = Assertion(dataset, LABEL), Mark.of(last)
    is_whole = last and Stamp(ledger_id, last.through).is_covered_by(stamp) and label in shown
    if not is_whole or mark.dataset != dataset:
        last, mark = None, Mark()
    labels = label_results(state.subject, entries, now)
    results = [
        *gate_results(entry for entry in entries if last is None or entry.position > last.through),
        *((LABEL, result) for result in labels[mark.label_results :]),
    ]
    if stamp and stamp.ledger != ledger_id:
        results += _latest_again(results, now)

    update = Update(Mark(dataset, len(labels), tag), Stamp(ledger_id, state.position))
    description = label_description(state, now)
    checks = dict.fromkeys(check for check, _ in results)
    for check in checks:
        if check != LABEL:
            update.proposals += Assertion(dataset, check).declare(GATE_CHECKS[check])
        elif stamp is None:  # results need it to exist, and its stamp must follow them
            update.proposals += label.declare(description, Stamp(ledger_id))
    update.proposals += [Assertion(dataset, check).report(result) for check, result in results]
    if labels and (results or mark != update.mark):
        update.proposals += label.declare(description, update.stamp)
    current = {*_gates_last_run(state, entries), *([LABEL] if labels else [])}
    for assertion in assertions_of(dataset):
        wanted = state.in_scope and assertion.check in current
        if (assertion in shown or assertion.check in checks) and shown.get(assertion) != wanted:
            update.shown[assertion] = wanted
    return update


def _latest_again(
    results: Iterable[tuple[str, CheckResult]], now: datetime
) -> list[tuple[str, CheckResult]]:
    """DataHub shows the newest result, which until now may have been another ledger's."""
    latest = dict(sorted(results, key=lambda pair: pair[1].millis))
    return [(check, replace(result, millis=millis(now))) for check, result in latest.items()]


def _gates_last_run(state: ModelState, entries: Sequence[Entry]) -> list[str]:
    """A gate that is now skipped must not go on showing its last pass."""
    latest = (
        entry
        for entry in entries
        if isinstance(entry.event, RunFinished)
        and entry.event.outcome == state.schedule.last_finished
    )
    return [check for check, _ in gate_results(latest)]
