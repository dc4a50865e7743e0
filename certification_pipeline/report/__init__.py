"""The report: what every gate returns, the ledger stores and the renderers show."""

from certification_pipeline.report.findings import AppliedWaiver, Finding, Severity
from certification_pipeline.report.results import (
    GATES,
    GateName,
    GateResult,
    Mode,
    Report,
    Result,
    TracedCommit,
    Verdict,
    verdict_of,
)

__all__ = [
    "GATES",
    "AppliedWaiver",
    "Finding",
    "GateName",
    "GateResult",
    "Mode",
    "Report",
    "Result",
    "Severity",
    "TracedCommit",
    "Verdict",
    "verdict_of",
]
