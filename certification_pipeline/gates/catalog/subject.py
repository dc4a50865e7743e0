"""What a catalog rule looks at, and what it says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from certification_pipeline.catalogs.base import Consumer, Dataset
from certification_pipeline.gates.catalog.join_history import JoinHistory
from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.report import Severity
from certification_pipeline.sql.lineage import Tracer
from certification_pipeline.sql.names.resolution import Resolution, Tables, Use
from certification_pipeline.sql.names.values import TableName


@dataclass(frozen=True, slots=True)
class Breach:
    """A finding, less what the gate knows from the rule and the subject."""

    severity: Severity
    message: str
    name: str | None
    line: int | None
    """In the SQL that was resolved."""
    urn: str | None = None
    suggestion: str | None = None
    remedy: str | None = None
    evidence: tuple[str, ...] = ()
    about: tuple[str | None, ...] = ()
    """The datasets that it is published on, if not `urn`."""
    near_misses: tuple[str, ...] = ()


@dataclass(frozen=True)
class Subject:
    """A model or a SQL file, with its names resolved."""

    path: str
    found: Resolution
    tables: Tables
    policy: Policy
    """Narrowed to it."""
    model: Model | None = None

    def is_on(self, rule: str) -> bool:
        return self.policy.rules.get(rule) != "off"

    @property
    def uses(self) -> list[Use]:
        """The first mention of each table."""
        written = [use for use in self.found.uses if not use.is_implied]
        return list({use.name: use for use in reversed(written)}.values())


@dataclass(frozen=True)
class Facts:
    """All that the rules need, fetched for every subject before any is judged."""

    knowledge: Knowledge
    pii: Tracer
    joins: JoinHistory
    today: date
    project: Project | None = None
    neighbours: Mapping[TableName, Sequence[Dataset]] = field(default_factory=dict)
    """By schema, where a typed table is missing from it."""
    consumers: Mapping[str, Sequence[Consumer]] = field(default_factory=dict)
