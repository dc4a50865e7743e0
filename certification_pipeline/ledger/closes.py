"""The records of closes, and the changes to a period. Each change is one transaction.

A record is kept once, in the project's chain, as the very text that is signed. Each of its models'
chains names it by its hash.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from sqlalchemy import Connection, select

from certification_pipeline.ledger import chain
from certification_pipeline.ledger.events import (
    CloseApproved,
    CloseRecorded,
    Entry,
    Event,
    PeriodApproved,
    PeriodClosed,
    PeriodReopened,
    PeriodsChecked,
)
from certification_pipeline.ledger.standing import standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.tables import events
from certification_pipeline.report.periods import Close, Code, PeriodCheck, Signature


@dataclass(frozen=True)
class SignedClose:
    text: str
    """In UTF-8, these are the bytes that are signed."""
    prepared: Signature | None = None
    approved: Signature | None = None

    @cached_property
    def id(self) -> str:
        return chain.digest(self.text)

    @cached_property
    def record(self) -> Close:
        return Close.model_validate_json(self.text)


def closes_in(entries: Iterable[Entry]) -> dict[str, SignedClose]:
    """By id and oldest first, from the project's chain."""
    found: dict[str, SignedClose] = {}
    for entry in entries:
        match entry.event:
            case CloseRecorded(text=text, signature=signature):
                close = SignedClose(text, signature)
                found[close.id] = close
            case CloseApproved(close=id_, signature=signature) if id_ in found:
                found[id_] = replace(found[id_], approved=signature)
    return found


def read(connection: Connection) -> dict[str, SignedClose]:
    query = select(events).where(events.c.kind.in_([CloseRecorded.kind, CloseApproved.kind]))
    found = closes_in(map(chain.decode, connection.execute(query.order_by(events.c.position))))
    return _Closes(found)


class _Closes(dict[str, SignedClose]):
    def __missing__(self, id_: str) -> SignedClose:
        raise chain.damaged(chain.PROJECT, f"the close {id_[:12]} was edited or removed")


def record(
    connection: Connection, close: SignedClose, seen: Mapping[str, ModelState], now: datetime
) -> bool:
    """False, with nothing written, if a model's label, code or period is no longer as `seen`."""
    tips, closing = chain.tips(connection), close.record
    additions: list[tuple[chain.Tip, Event]] = [
        (tips[chain.PROJECT], CloseRecorded(text=close.text, signature=close.prepared))
    ]
    for model in closing.models:
        before, tip = seen[model.subject], tips[model.subject]
        is_as_seen = tip.state.label.code == before.label.code and (
            tip.state.period(closing.period.name) == before.period(closing.period.name)
        )
        if not (is_as_seen and standing(tip.state, now).certified):
            return False
        event = PeriodClosed(
            period=closing.period,
            close=close.id,
            by=close.prepared.by if close.prepared else closing.prepared_by,
            code=Code(commit=closing.commit, digest=model.code_digest),
        )
        additions.append((tip, event))
    chain.append(connection, now, *additions)
    return True


def approve(connection: Connection, close: str, signature: Signature, now: datetime) -> None:
    """For the models whose period still rests on this close, and has no approval."""
    tips = chain.tips(connection)
    additions = [
        (tip, PeriodApproved(period=each.period.name, close=close, by=signature.by))
        for tip in tips.values()
        for each in tip.state.periods
        if each.close == close and not (each.reopening or each.approved_by)
    ]
    if additions:
        signed = CloseApproved(close=close, signature=signature)
        chain.append(connection, now, (tips[chain.PROJECT], signed), *additions)


def reopen(
    connection: Connection, subjects: Iterable[str], event: PeriodReopened, now: datetime
) -> None:
    tips = [chain.tip(connection, subject) for subject in subjects]
    closed = [tip for tip in tips if (its := tip.state.period(event.period)) and not its.reopening]
    chain.append(connection, now, *((tip, event) for tip in closed))


def note_checks(
    connection: Connection,
    subject: str,
    checks: Sequence[PeriodCheck],
    run_id: str | None,
    now: datetime,
) -> None:
    """Only those that are news, so the chain does not grow while the periods hold."""
    tip = chain.tip(connection, subject)
    news = [check for check in checks if any(p.after(check) != p for p in tip.state.periods)]
    if news:
        chain.append(connection, now, (tip, PeriodsChecked(checks=tuple(news), run_id=run_id)))
