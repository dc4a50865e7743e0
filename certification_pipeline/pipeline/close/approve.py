"""`certify approve` and `certify reopen`: a person's word on a close. Neither needs dbt."""

from collections.abc import Sequence
from pathlib import Path

from certification_pipeline.errors import InputError
from certification_pipeline.identity import current_user
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.period_answers import gathered, model_period, periods_of
from certification_pipeline.ledger.selection import known_models, select
from certification_pipeline.pipeline.close.head import known_periods, look_up
from certification_pipeline.pipeline.close.names import recorded_name
from certification_pipeline.pipeline.close.signatures import Signers, is_genuine, key_file
from certification_pipeline.report.periods import Periods
from certification_pipeline.settings import Settings


def approve(settings: Settings, period: str, key: Path) -> Periods:
    """Signs each close of the period that awaits an approval."""
    key_file(key)
    with Ledger.of(settings, create=False) as ledger:
        name = recorded_name(period, known_periods(ledger))
        head = look_up(settings, ledger)
        if not (signers := Signers.at(head.origin.repository, head.commit)):
            raise InputError("The policy at the branch's head has no `close.signers`.")
        closed = [its for state in ledger.states().values() if (its := state.period(name))]
        closes, refusals = ledger.closes(), {}
        changed = {each.close for each in closed if each.state == "changed"}
        waiting = [e.close for e in closed if not (e.approved_by or e.reopening)]
        for id_ in dict.fromkeys(waiting):
            close = closes[id_]
            if id_ in changed:
                refusals[id_] = "Production has changed since this close. See `certify verify`."
            elif not close.prepared:
                refusals[id_] = _UNSIGNED
            elif not is_genuine(close.prepared, close.text, head.origin.repository, head.commit):
                refusals[id_] = "The preparer's signature does not match the record."
            elif why := _sign(close, signers, key, ledger):
                refusals[id_] = why

        models = []
        for state in ledger.states().values():
            if its := state.period(name):
                model = model_period(
                    state, its, ledger.closes() if its.close not in closes else closes
                )
                why = _REOPENED if its.reopening else refusals.get(its.close)
                refused = {"state": "refused", "reason": why} if why else {}
                models.append((its.period, model.model_copy(update=refused)))
        return gathered(models)


def _sign(close: SignedClose, signers: Signers, key: Path, ledger: Ledger) -> str | None:
    """Or say why not."""
    prepared, now = close.prepared, ledger.now()
    assert prepared
    if not (signature := signers.sign(close.text, key, now)):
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
        states = select(known_models(ledger), models) if models else ledger.states().values()
        closed = [state for state in states if state.period(name)]
        for selector in models:
            if not any(state.period(name) for state in select(known_models(ledger), [selector])):
                raise InputError(f"{name} has not been closed for `{selector}`.")
        ledger.reopen(name, [state.subject for state in closed], current_user(), reason)
        answer = periods_of(ledger, name)
    [days] = answer.periods
    overlapping = {
        each.period.name
        for state in closed
        for each in state.periods
        if each.period.name != name
        and not each.reopening
        and each.period.overlaps(days.first, days.last)
    }
    notes = (
        f"{other} has some of the same days, and is still closed." for other in sorted(overlapping)
    )
    return answer.model_copy(update={"notes": tuple(notes)})


_UNSIGNED = (
    "Its preparer did not sign, so nothing shows that you are someone else. "
    "Reopen it, and close it again with --key."
)
_REOPENED = "It is reopened. Close it again first."
