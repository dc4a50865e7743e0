"""What the steps of one model's sandbox share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import MAX_ERROR_CHARACTERS, mask_error
from certification_pipeline.report import Finding
from certification_pipeline.report.results import Mode
from certification_pipeline.report.sandbox import DataTestResult
from certification_pipeline.warehouses.base import (
    Answer,
    Answers,
    Field,
    Probe,
    QueryError,
    Session,
    Warehouse,
)

Fields = Mapping[str, Field]
"""A table's columns in their order, by lower-case name."""


@dataclass(frozen=True)
class SandboxRun:
    mode: Mode
    run_id: str
    now: datetime
    commit: str | None = None
    dry_run: bool = False
    pii_columns: frozenset[str] = frozenset()
    """The model's columns, in lower case, that lineage says hold PII."""


@dataclass
class Seen:
    """What has been found out so far. It outlives a step that cannot go on."""

    findings: list[Finding] = field(default_factory=list)
    doubts: list[Inconclusive] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tests: list[DataTestResult] = field(default_factory=list)
    waiting_for: set[str] = field(default_factory=set)
    evidence: dict[str, Any] = field(default_factory=dict)
    """Fields of `SandboxEvidence`."""


@dataclass(frozen=True)
class Trial:
    model: Model
    project: Project
    policy: Policy
    run: SandboxRun
    warehouse: Warehouse
    session: Session
    seen: Seen
    _tables: dict[Relation, Fields | None] = field(default_factory=dict)

    @property
    def dialect(self) -> str:
        return self.warehouse.dialect

    def production(self, relation: Relation) -> Fields | None:
        if relation not in self._tables:
            fields = self.session.columns(relation)
            self._tables[relation] = None if fields is None else by_name(fields)
        return self._tables[relation]


@dataclass(frozen=True)
class Inquiry:
    """A probe of the gate's own, and what to make of its answer."""

    probe: Probe
    hear: Callable[[Answer], None]
    about: str


def moved_column(node: Node) -> str | None:
    """In lower case. Partitioning by ingestion time moves it from the table to a pseudocolumn."""
    by = node.partitioning
    return by.column.lower() if by and by.ingestion_time else None


def by_name(fields: tuple[Field, ...]) -> Fields:
    return {each.name.lower(): each for each in fields}


def answer_to(probe: Probe, answers: Answers) -> Answer | QueryError | Inconclusive:
    return answers.get(probe) or Inconclusive(
        Reason.MISSING_RESULT, "The warehouse gave no result."
    )


def error_text(error: QueryError, sql: str) -> str:
    if error.saw_data:
        return mask_error(str(error), sql)
    return " ".join(str(error)[:MAX_ERROR_CHARACTERS].split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
