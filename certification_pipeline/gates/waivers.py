"""Applies the policy's `rules` and `waivers` to the findings of static and catalog rules."""

from collections.abc import Iterable
from datetime import date

from certification_pipeline.policy import Policy, Waiver
from certification_pipeline.report import AppliedWaiver, Finding


def apply_policy(findings: Iterable[Finding], policy: Policy, today: date) -> list[Finding]:
    """`policy` is already narrowed to the model that the findings are about."""
    return [
        _waived(_levelled(finding, policy), policy.waivers, today)
        for finding in findings
        if policy.rules.get(finding.rule) != "off"
    ]


def _levelled(finding: Finding, policy: Policy) -> Finding:
    level = policy.rules.get(finding.rule)
    if level is None or finding.severity == "unknown":  # doubt is never promoted
        return finding
    return finding.model_copy(update={"severity": level})


def _waived(finding: Finding, waivers: Iterable[Waiver], today: date) -> Finding:
    # A waiver that is used limits the certificate's life, so use one only on what blocks.
    if finding.severity != "error" and finding.rule != "unparsed_sql":
        return finding
    covering = [waiver for waiver in waivers if _covers(waiver, finding)]
    if not covering:
        return finding
    waiver = max(covering, key=lambda waiver: waiver.expires)
    if waiver.expires < today:
        lapsed = f"Its waiver expired on {waiver.expires}."
        return finding.model_copy(update={"evidence": (*finding.evidence, lapsed)})
    applied = AppliedWaiver(reason=waiver.reason, approver=waiver.approver, expires=waiver.expires)
    return finding.model_copy(update={"severity": "warning", "waiver": applied})


def _covers(waiver: Waiver, finding: Finding) -> bool:
    only = waiver.column or waiver.table
    named = only is None or f".{finding.name}".lower().endswith(f".{only}".lower())
    return waiver.rule == finding.rule and named
