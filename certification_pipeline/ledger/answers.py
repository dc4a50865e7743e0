"""The ledger's answer to `status`."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Literal, get_args

from pydantic import Field

from certification_pipeline.errors import InputError
from certification_pipeline.ledger import stored
from certification_pipeline.ledger.events import Outcome, UsedWaiver
from certification_pipeline.ledger.heads import Head
from certification_pipeline.ledger.selection import known_models, select
from certification_pipeline.ledger.standing import NOT_YET, Standing, minute, standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.reasons import Reason
from certification_pipeline.report.base import Record
from certification_pipeline.report.claims import CLAIMS, Claims, ClaimState, sentence

SOON = timedelta(days=7)


class Label(Record):
    subject: str
    certified: bool
    reason: str
    reason_code: str
    name: str
    owner: str | None = None
    expires_at: datetime | None = None
    """When the certificate, or a waiver that it used, runs out."""
    run_id: str | None = None
    """The run that decided it, if one did."""
    claims: Claims = Field(default_factory=dict)
    """What that run showed. Nothing is claimed of code that has changed, or after an expiry."""
    reconciled_scope: str | None = None
    """The dates that the claim `reconciled` covers and as of when, if it holds."""
    closed_through: date | None = None
    waivers: tuple[UsedWaiver, ...] = ()
    """Those that the label rests on."""
    production_behind: tuple[str, ...] = ()
    """The unique ids whose production tables the last run found to be behind the code."""
    awaits: tuple[str, ...] = ()
    """The changed ancestors on whose rebuilt tables the model has yet to be tested."""

    def claims_in_words(self) -> list[str]:
        said = [sentence(self.claims, state) for state in get_args(ClaimState)]
        if self.reconciled_scope:
            said.append(f"The table was reconciled {self.reconciled_scope}.")
        return [*filter(None, said)]


class Status(Record):
    schema_version: Literal[1] = 1
    at: datetime
    ledger: str | None = None
    head: str | None = None
    """The last head of the branch that was seen. Null in an answer about the past."""
    notes: tuple[str, ...] = ()
    """Why the answer may be out of date."""
    models: tuple[Label, ...] = ()

    @property
    def expiring_soon(self) -> list[Label]:
        return [m for m in self.models if m.expires_at and m.expires_at - self.at <= SOON]


def status_of(
    ledger: Ledger,
    selectors: Sequence[str] = (),
    at: datetime | None = None,
    unseen: str | None = None,
) -> Status:
    """`unseen` says why the branch could not be looked at just now."""
    known, head, now = known_models(ledger), ledger.last_head(), ledger.now()
    if not known.states and head is None:
        raise InputError(f"The ledger {ledger.name} knows no model yet. {unseen or ''}")
    at = at or now
    states = select(known, selectors) if selectors else list(known.states.values())
    notes = [unseen] if unseen else []
    if at < now:
        labels = [_past_label(ledger, state, at) for state in states]
        if (first := stored.first_time(ledger)) and at < first:
            notes.append(f"The ledger's record begins at {minute(first)}.")
    else:
        at_head = set(ledger.nodes_at_head())
        labels = [_with_scope_explained(label_of(state, at), head, at_head) for state in states]
        if head and head.problem:
            notes.append(f"The head, {head.commit[:8]}, does not parse: {head.problem}")
    if unseen and head:
        notes.append(f"This is as of the head that was last seen, at {minute(head.seen_at)}.")
    if at > now:
        notes.append("That time is still to come. This is what holds then if nothing changes.")
    if head and not selectors:
        labels = [label for label in labels if label.reason_code != "not_in_scope"]
    return Status(
        at=at,
        ledger=ledger.name,
        head=head.commit if head and at >= now else None,
        notes=tuple(notes),
        models=tuple(sorted({m.subject: m for m in labels}.values(), key=lambda m: m.name)),
    )


def label_of(state: ModelState, at: datetime) -> Label:
    return _label(state, standing(state, at))


def _past_label(ledger: Ledger, present: ModelState, at: datetime) -> Label:
    _, state, then = ledger.moment_at(present.subject, at)
    return _label(state, NOT_YET if present.model and not state.model else then)


def _label(state: ModelState, held: Standing) -> Label:
    run = state.label.deciding if held.code in ("certified", "failed") else None
    return Label(
        subject=state.subject,
        certified=held.certified,
        reason=held.reason,
        reason_code=held.code,
        name=state.name,
        owner=state.model.owner if state.model else None,
        expires_at=held.expires_at,
        run_id=held.run_id,
        claims=dict.fromkeys(CLAIMS, "unchecked") | _claims(state, run),
        reconciled_scope=run.reconciled_scope if run else None,
        closed_through=state.closed_through,
        waivers=run.waivers if run and held.certified else (),
        production_behind=_behind_the_code(state),
        awaits=state.schedule.awaits if held.certified else (),
    )


def _claims(state: ModelState, run: Outcome | None) -> Claims:
    """A period may have been reopened, or found changed, since the run."""
    claims, periods = dict(run.claims if run else {}), {each.state for each in state.periods}
    if "changed" in periods:
        claims["closed_periods"] = "broken"
    elif not periods & {"closed", "approved"}:
        claims["closed_periods"] = "unchecked"
    return claims


def _behind_the_code(state: ModelState) -> tuple[str, ...]:
    run = state.schedule.last_finished
    if run is None or not state.counts(run):
        return ()
    is_waiting = run.reason_code == Reason.WAITING_FOR_PRODUCTION
    return tuple(sorted({*(run.waiting_for if is_waiting else ()), *run.not_rebuilt}))


def _with_scope_explained(label: Label, head: Head | None, at_head: set[str]) -> Label:
    """The model's own chain does not say what has become of it outside `applies_to`."""
    if label.reason_code != "not_in_scope" or not head or head.ephemeral is None:
        return label
    if label.subject in head.ephemeral:
        reason = "It is ephemeral, so it has no table. It is tested in the models that read it."
    elif label.subject in at_head:
        reason = "It is not under the policy's applies_to."
    else:
        return label
    return label.model_copy(update={"reason": reason})
