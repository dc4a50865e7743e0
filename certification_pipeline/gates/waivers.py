"""Applies the policy's `rules` and `waivers` to the findings of static and catalog rules."""

from collections.abc import Iterable
from datetime import date

from certification_pipeline.policy import Policy, Waiver
from certification_pipeline.policy.static import WaiverLimits
from certification_pipeline.report import AppliedWaiver, Finding


def apply_policy(findings: Iterable[Finding], policy: Policy, today: date) -> list[Finding]:
    """`policy` is already narrowed to the model that the findings are about."""
    return [
        _waived(_levelled(finding, policy), policy, today)
        for finding in findings
        if policy.rules.get(finding.rule) != "off"
    ]


def is_waived(rule: str, policy: Policy, today: date) -> bool:
    """For the whole model, to which `policy` is already narrowed."""
    whole = (w for w in policy.waivers if w.rule == rule and not (w.column or w.table))
    return any(not _why_void(waiver, policy.waiver_limits, today) for waiver in whole)


def _levelled(finding: Finding, policy: Policy) -> Finding:
    level = policy.rules.get(finding.rule)
    if level is None or finding.severity == "unknown":  # doubt is never promoted
        return finding
    return finding.model_copy(update={"severity": level})


def _waived(finding: Finding, policy: Policy, today: date) -> Finding:
    # A waiver that is used limits the certificate's life, so use one only on what blocks.
    if finding.severity != "error" and finding.rule != "unparsed_sql":
        return finding
    covering = {
        w: _why_void(w, policy.waiver_limits, today) for w in policy.waivers if _covers(w, finding)
    }
    if not covering:
        return finding
    waiver = max(covering, key=lambda waiver: (not covering[waiver], waiver.expires))
    if why := covering[waiver]:
        return finding.model_copy(update={"evidence": (*finding.evidence, why)})
    applied = AppliedWaiver(reason=waiver.reason, approver=waiver.approver, expires=waiver.expires)
    return finding.model_copy(update={"severity": "warning", "waiver": applied})


def _why_void(waiver: Waiver, limits: WaiverLimits, today: date) -> str | None:
    if waiver.expires < today:
        return f"Its waiver expired on {waiver.expires}."
    if limits.max_days is not None and (waiver.expires - today).days > limits.max_days:
        return (
            f"Its waiver does not hold: it runs until {waiver.expires}, and"
            f" `waiver_limits.max_days` allows {limits.max_days} days from today."
        )
    if limits.approvers and waiver.approver.casefold() not in map(str.casefold, limits.approvers):
        return f"Its waiver does not hold: {waiver.approver} is not in `waiver_limits.approvers`."
    return None


def _covers(waiver: Waiver, finding: Finding) -> bool:
    only = waiver.column or waiver.table
    named = only is None or f".{finding.name}".lower().endswith(f".{only}".lower())
    return waiver.rule == finding.rule and named
