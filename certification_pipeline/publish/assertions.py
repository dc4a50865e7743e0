"""Checks as DataHub assertions: a statement about one dataset, and results over time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal, Self

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.metadata import schema_classes as aspects

from certification_pipeline.errors import Inconclusive
from certification_pipeline.publish.destinations import Destination, Proposal
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding

TOOL = "certify"
MAX_FINDINGS = 10
MAX_CHARACTERS = 500

ResultType = Literal["SUCCESS", "FAILURE", "ERROR"]


@dataclass(frozen=True)
class CheckResult:
    millis: int
    """DataHub shows the latest result, and keeps one for each time."""
    type: ResultType
    run_id: str
    details: Mapping[str, str | None]
    link: str | None = None


@dataclass(frozen=True)
class Stamp:
    """Says which ledger wrote an assertion's results, and how far it got.

    DataHub shows new results only after a delay, so this is what is read back instead.
    """

    ledger: str | None = None
    """Its id. The first release wrote none."""
    position: int = 0
    """The results up to this position of the model's chain were written before it."""

    @classmethod
    def of(cls, properties: Mapping[str, str]) -> Self:
        position = properties.get("ledger_position", "")
        return cls(properties.get("ledger"), int(position) if position.isdecimal() else 0)

    def is_covered_by(self, other: "Stamp | None") -> bool:
        return other is not None and other.ledger == self.ledger and other.position >= self.position

    @property
    def properties(self) -> dict[str, str]:
        return {"ledger": self.ledger or "", "ledger_position": str(self.position)}


@dataclass(frozen=True)
class Assertion:
    dataset: str
    check: str

    @property
    def urn(self) -> str:
        digest = sha256(f"{TOOL}\n{self.dataset}\n{self.check}".encode()).hexdigest()
        return f"urn:li:assertion:{digest[:32]}"

    def declare(self, description: str, stamp: Stamp | None = None) -> list[Proposal]:
        info = aspects.AssertionInfoClass(
            type=aspects.AssertionTypeClass.CUSTOM,
            customAssertion=aspects.CustomAssertionInfoClass("Certification", self.dataset),
            source=aspects.AssertionSourceClass(aspects.AssertionSourceTypeClass.EXTERNAL),
            description=description,
            customProperties={"check": self.check, **(stamp.properties if stamp else {})},
        )
        platform = aspects.DataPlatformInstanceClass(f"urn:li:dataPlatform:{TOOL}")
        return [
            MetadataChangeProposalWrapper(entityUrn=self.urn, aspect=a) for a in (info, platform)
        ]

    def report(self, result: CheckResult) -> Proposal:
        details = {key: text[:MAX_CHARACTERS] for key, text in result.details.items() if text}
        error = aspects.AssertionResultErrorClass(
            aspects.AssertionResultErrorTypeClass.UNKNOWN_ERROR,
            {"message": details.get("reason", "")},
        )
        event = aspects.AssertionRunEventClass(
            timestampMillis=result.millis,
            runId=result.run_id,
            asserteeUrn=self.dataset,
            assertionUrn=self.urn,
            status=aspects.AssertionRunStatusClass.COMPLETE,
            result=aspects.AssertionResultClass(
                type=result.type,
                nativeResults=details,
                externalUrl=result.link,
                error=error if result.type == "ERROR" else None,
            ),
        )
        return MetadataChangeProposalWrapper(entityUrn=self.urn, aspect=event)

    def show(self, shown: bool) -> Proposal:
        """An assertion cannot be deleted, only retired."""
        status = aspects.StatusClass(removed=not shown)
        return MetadataChangeProposalWrapper(entityUrn=self.urn, aspect=status)


def shown_in(destination: Destination, assertions: Iterable[Assertion]) -> dict[Assertion, bool]:
    """For those that it has, whether they are shown or retired."""
    by_urn = {assertion.urn: assertion for assertion in assertions}
    found = destination.store.aspects("assertion", sorted(by_urn), ["status"])
    return {by_urn[u]: not a["status"].get("removed") for u, a in found.items() if "status" in a}


def stamps_in(destination: Destination, assertions: Iterable[Assertion]) -> dict[Assertion, Stamp]:
    """For those that it has."""
    by_urn = {assertion.urn: assertion for assertion in assertions}
    found = destination.store.aspects("assertion", sorted(by_urn), ["assertionInfo"])
    return {
        by_urn[urn]: Stamp.of(held["assertionInfo"].get("customProperties", {}))
        for urn, held in found.items()
        if "assertionInfo" in held
    }


def not_kept(destination: Destination) -> Inconclusive:
    reason = f"{destination.name} accepted the changes, but does not show them."
    return Inconclusive(Reason.PUBLISH_NOT_KEPT, reason)


def millis(time: datetime) -> int:
    return round(time.timestamp() * 1000)


def finding_details(findings: Sequence[Finding]) -> dict[str, str]:
    """DataHub has no result for a warning, so warnings travel as details of a pass."""
    details = {}
    for severity in ("error", "warning", "unknown"):
        found = [finding for finding in findings if finding.severity == severity]
        if found:
            details[f"{severity}s"] = str(len(found))
        for number, finding in enumerate(found[:MAX_FINDINGS], 1):
            waived = f"(waived through {finding.waiver.expires})" if finding.waiver else ""
            parts = (f"{finding.rule}:", finding.message, finding.location, waived)
            details[f"{severity} {number}"] = " ".join(filter(None, parts))
    return details
