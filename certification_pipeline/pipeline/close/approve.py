"""`certify approve` and `certify reopen`: a person's word on a close. Neither needs dbt."""

from collections.abc import Sequence
from pathlib import Path

from certification_pipeline.errors import InputError
from certification_pipeline.identity import current_user
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.period_answers import gathered, model_period, periods_of
from certification_pipeline.ledger.periods import ClosedPeriod
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.pipeline.branch import SeenHead
from certification_pipeline.pipeline.close.head import find_head
from certification_pipeline.pipeline.close.names import known_periods, recorded_name, states_with
from certification_pipeline.pipeline.close.signatures import Signers, is_genuine, key_file
from certification_pipeline.report.periods import ModelPeriod, Periods
from certification_pipeline.settings import Settings

_CHANGED = "Production has changed since this close. See `certify verify`."
_UNSIGNED = (
    "Its preparer did not sign, so nothing shows that you are someone else. "
    "Reopen it, and close it again with --key."
)
_REOPENED = "It is reopened. Close it again first."


def approve(settings: Settings, period: str, key: Path) -> Periods:
    """Signs each close of the period that awaits an approval."""
    key_file(key)
    with Ledger.of(settings, create=False) as ledger:
        name = recorded_name(period, known_periods(ledger))
        head = find_head(settings, ledger)
        if not (signers := Signers.at(head.origin.repository, head.commit)):
            raise InputError("The policy at the branch's head has no `close.signers`.")
        closed = [its for state in ledger.states().values() if (its := state.period(name))]
        changed = {each.close for each in closed if each.state == "changed"}
        waiting = {each.close for each in closed if not (each.approved_by or each.reopening)}
        refusals = {
            id_: _CHANGED if id_ in changed else _sign(close, key, signers, head, ledger)
            for id_, close in ledger.closes().items()
            if id_ in waiting
        }
        states, closes = ledger.states().values(), ledger.closes()

    def answer(state: ModelState, closed: ClosedPeriod) -> ModelPeriod:
        model = model_period(state, closed, closes)
        why = _REOPENED if closed.reopening else refusals.get(closed.close)
        return model.model_copy(update={"state": "refused", "reason": why}) if why else model

    return gathered((its.period, answer(s, its)) for s in states if (its := s.period(name)))


def _sign(
    close: SignedClose, key: Path, signers: Signers, head: SeenHead, ledger: Ledger
) -> str | None:
    """Records the approval, or says why it is refused."""
    if not (prepared := close.prepared):
        return _UNSIGNED
    if not is_genuine(prepared, close.text, head.origin.repository, head.commit):
        return "The preparer's signature does not match the record."
    if not (signature := signers.sign(close.text, key, now := ledger.now())):
        return signers.refusal(key)
    approver = signers.signer_of(close.text, signature.armored, now)
    preparer = signers.signer_of(close.text, prepared.armored, now)
    if signature.key == prepared.key or approver.names & {prepared.by, *preparer.names}:
        return f"{prepared.by} prepared this close, so someone else must approve it."
    ledger.approve(close.id, signature)
    return None


def reopen(settings: Settings, period: str, models: Sequence[str], reason: str) -> Periods:
    with Ledger.of(settings, create=False) as ledger:
        name = recorded_name(period, known_periods(ledger))
        closed = states_with(name, models, ledger)
        ledger.reopen(name, [state.subject for state in closed], current_user(), reason)
        answer = periods_of(ledger, name)
    [days] = answer.periods
    overlapping = {
        each.period.name
        for state in closed
        for each in state.closed_periods
        if each.period.name != name and each.period.overlaps(days.first, days.last)
    }
    notes = (
        f"{other} has some of the same days, and is still closed." for other in sorted(overlapping)
    )
    return answer.model_copy(update={"notes": tuple(notes)})
