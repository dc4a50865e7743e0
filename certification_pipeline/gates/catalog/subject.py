"""What a catalog rule looks at, and what it says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from certification_pipeline.catalogs.base import Consumer, Dataset
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.catalog.join_history import JoinHistory, pair_of
from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.report import Severity
from certification_pipeline.sql.lineage import Tracer
from certification_pipeline.sql.names.resolution import Equality, Resolution, Tables, Use
from certification_pipeline.sql.names.values import TableName
from certification_pipeline.sql.source_lines import source_line


@dataclass(frozen=True, slots=True)
class Breach:
    """A finding, less what the gate knows from the rule and the subject."""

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
    severity: Severity | None = None
    """Where it is not the rule's own."""


@dataclass(frozen=True, slots=True)
class Unchecked:
    """Why a rule could not judge all that it is about."""

    reason: str
    outage: Inconclusive | None = None


@dataclass(frozen=True)
class Subject:
    """A model or a SQL file, with its names resolved."""

    path: str
    found: Resolution
    tables: Tables
    policy: Policy
    """Narrowed to it."""
    model: Model | None = None
    compiled: tuple[str, ...] = ()
    """The model's full-refresh SQL, then its incremental SQL, whose lines are counted on."""
    why_unread: str | None = None
    """Why the rules see none of the model's SQL, or not all."""

    def is_on(self, rule: str) -> bool:
        return self.policy.rules.get(rule) != "off"

    def line_to_edit(self, line: int | None, name: str | None) -> int | None:
        if not self.model:
            return line
        for sql in self.compiled:
            if line is None or line <= (lines := sql.count("\n") + 1):
                return source_line(self.model.raw_sql, sql, line, name)
            line -= lines
        return 1

    @property
    def joins(self) -> list[Equality]:
        """Those on two sources' own columns."""
        return [e for e in self.found.equalities if e.is_join and pair_of(e.left, e.right)]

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
    outages: Mapping[str, Inconclusive] = field(default_factory=dict)
    """Why there is no answer about `lineage` or `queries`."""
