"""What a step of the sandbox found out. The gate's result is the sum of its steps' evidence."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.overlay import error_text
from certification_pipeline.project.yaml_lines import Location
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding, Severity
from certification_pipeline.report.claims import Claims
from certification_pipeline.report.periods import PeriodCheck
from certification_pipeline.report.reconciliation import Digests, Reconciliation
from certification_pipeline.report.sandbox import Comparison, DataTestResult, Sample, WindowTested
from certification_pipeline.rules import declared
from certification_pipeline.warehouses.base import Answer, Answers, Probe, QueryError, answer_to


@dataclass(frozen=True)
class Evidence:
    findings: tuple[Finding, ...] = ()
    doubts: tuple[Inconclusive, ...] = ()
    notes: tuple[str, ...] = ()
    tests: tuple[DataTestResult, ...] = ()
    claims: Claims = field(default_factory=dict)
    overlaid: tuple[str, ...] = ()
    not_rebuilt: tuple[str, ...] = ()
    table_missing: bool = False
    rows: int | None = None
    window: WindowTested | None = None
    comparison: Comparison | None = None
    reconciliation: Reconciliation | None = None
    digests: Digests | None = None
    periods: tuple[PeriodCheck, ...] = ()
    production_sample: Sample | None = None

    def __add__(self, later: Self) -> Self:
        names = (each.name for each in fields(self))
        return type(self)(**{n: _joined(getattr(self, n), getattr(later, n)) for n in names})

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> Self:
        return cls(findings=tuple(findings))

    @classmethod
    def note(cls, sentence: str) -> Self:
        return cls(notes=(sentence,))

    @classmethod
    def doubt(cls, code: Reason, reason: str) -> Self:
        return cls(doubts=(Inconclusive(code, reason),))


def _joined(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, tuple):
        return earlier + later
    if isinstance(earlier, dict):
        return earlier | later
    return earlier if later is None or later is False else later


class Waiting(Inconclusive):
    """Production has not been built from this code yet."""

    def __init__(self, lacks: Mapping[str, str]) -> None:
        """`lacks` says, by unique id, what each production table lacks."""
        reason = " ".join(lacks.values())
        super().__init__(
            Reason.WAITING_FOR_PRODUCTION,
            f"{reason} Run again once production has been built from this code.",
        )
        self.tables = tuple(lacks)


def finding(
    check: Callable[..., object],
    message: str,
    where: Location,
    name: str | None = None,
    severity: Severity | None = None,
    evidence: Iterable[str] = (),
    remedy: str | None = None,
) -> Finding:
    rule = declared(check)
    return Finding(
        rule=rule.id,
        severity=severity or rule.severity,
        message=message,
        name=name,
        path=where.path,
        line=where.line,
        remedy=remedy or rule.remedy,
        evidence=tuple(evidence),
    )


def required(probe: Probe, answers: Answers, about: str) -> Answer:
    """The answer to one of the gate's own probes, without which it cannot go on."""
    try:
        return answer_to(probe, answers)
    except QueryError as error:
        reason = f"The check of {about} failed: {error_text(error, probe.sql)}"
        raise Inconclusive(Reason.WAREHOUSE_ERROR, reason) from None
