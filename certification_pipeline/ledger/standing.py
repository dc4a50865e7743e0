"""Whether a model holds its label: a pure function of its state and the time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from certification_pipeline.ledger.events import Outcome
from certification_pipeline.ledger.state import CodeVersion, ModelState, name_of

Code = Literal[
    "certified",
    "not_in_scope",
    "held",
    "head_unparsed",
    "never_certified",
    "code_changed",
    "inconclusive",
    "failed",
    "period_changed",
    "expired",
    "waiver_expired",
    "unknown",
]


@dataclass(frozen=True, slots=True)
class Standing:
    code: Code
    reason: str
    expires_at: datetime | None = None
    """When the label will go by itself. None without a label."""
    run_id: str | None = None
    """The run that decided it, if one did."""

    @property
    def certified(self) -> bool:
        return self.code == "certified"


NOT_YET = Standing("not_in_scope", "The record does not yet have it under the policy.")
"""At a time before the ledger first saw the model."""


def standing(state: ModelState, now: datetime) -> Standing:
    label, schedule = state.label, state.schedule
    if label.code is None:
        return Standing("not_in_scope", _why_out_of_scope(state))
    if hold := label.hold:
        return Standing("held", f"Put on hold by {hold.by} on {hold.at:%Y-%m-%d}: {hold.reason}")
    if head := label.unparsed:
        return Standing(
            "head_unparsed", f"The head, {head.commit[:8]}, does not parse: {head.problem}"
        )
    changed = [each.period.name for each in state.periods if each.state == "changed"]
    if changed and label.verdict == "certified":
        reason = f"Production's rows in {', '.join(changed)} are not those that were closed."
        return Standing("period_changed", reason)
    if label.deciding and label.verdict != "inconclusive":
        return _decided(label.deciding, now)
    if doubtful := (schedule.inconclusive_runs and schedule.last_finished) or label.deciding:
        return Standing("inconclusive", f"Could not be checked: {doubtful.reason}")
    if label.last_certified:
        return Standing("code_changed", _why_lapsed(state, label.code))
    return Standing("never_certified", "It has not been certified yet.")


def minute(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def _decided(run: Outcome, now: datetime) -> Standing:
    when = f"at {(run.commit or '')[:8]} on {run.finished_at:%Y-%m-%d}"
    if run.verdict != "certified":
        return Standing("failed", f"Failed {when}: {run.reason}", run_id=run.run_id)
    end = run.expires_at
    if end is None or now < end:
        return Standing("certified", f"Certified {when}.", end, run.run_id)
    if end == run.waived_until:
        reason = f"A waiver that it used ran out at {minute(end)}."
        return Standing("waiver_expired", reason, run_id=run.run_id)
    return Standing("expired", f"Its certificate expired at {minute(end)}.", run_id=run.run_id)


def _why_lapsed(state: ModelState, code: CodeVersion) -> str:
    change = code.change
    at = f"at {change.commit[:8]}, in {change.path}," if change else f"at {code.commit[:8]}"
    match code.cause:
        case "code":
            return f"Its code changed {at} and has not been certified since."
        case "policy":
            return f"Its policy changed {at} and it has not been certified since."
        case "rename":
            former = state.formerly[-1].subject
            return f"It was renamed from {former} {at} and has not been certified since."
        case "upgrade":
            return (
                "An upgrade of certification-pipeline brought a new version of the fingerprint, "
                "so it needs one new run."
            )


def _why_out_of_scope(state: ModelState) -> str:
    if new := state.renamed_to:
        return f"It was renamed to {new if name_of(new) == state.name else name_of(new)}."
    if retired := state.retirement:
        tickets = f"under {', '.join(retired.tickets)}" if retired.tickets else "with no ticket"
        return f"It was removed at {retired.commit[:8]} by {retired.author}, {tickets}."
    if state.model:
        return "It was removed, or is no longer under applies_to."
    return "It is ephemeral, or no head of the branch has had it under applies_to."
