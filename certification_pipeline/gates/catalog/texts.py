"""The gate on plain SQL."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from certification_pipeline import globs
from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.gates.catalog.gate import Judgement, judge
from certification_pipeline.gates.catalog.join_history import JoinHistory
from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.gates.catalog.subject import Subject
from certification_pipeline.policy import Policy
from certification_pipeline.sql.names.resolution import Resolution, Unread
from certification_pipeline.sql.names.statements import resolve
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.sql.scripts import statements_in


@dataclass(frozen=True)
class SqlChecker:
    catalog: Catalog
    dialect: str
    policy: Policy
    database: str | None = None
    schema: str | None = None
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    def check(self, texts: Mapping[str, str | UnparsedSql]) -> dict[str, Judgement]:
        """By path, each file's text or why it has none. An outage raises `Inconclusive`."""
        knowledge = Knowledge(self.catalog, self.dialect, self.policy)
        subjects = knowledge.settled(
            lambda: [self._subject(path, text, knowledge) for path, text in texts.items()]
        )
        judgements = judge(subjects, self.catalog, JoinHistory(knowledge), knowledge, self.today)
        return dict(zip(texts, judgements, strict=True))

    def _subject(self, path: str, text: str | UnparsedSql, knowledge: Knowledge) -> Subject:
        try:
            if isinstance(text, UnparsedSql):
                raise text
            if not (statements := statements_in(text, self.dialect)):
                raise UnparsedSql("the file is empty, or holds only comments")
            found = resolve(statements, self.dialect, knowledge, self.database, self.schema)
        except UnparsedSql as error:
            found = Resolution(unread=[Unread(str(error), error.line)])
        policy = self.policy.narrowed(lambda glob: glob == path or globs.matches(path, glob))
        return Subject(path, found, knowledge, policy)
