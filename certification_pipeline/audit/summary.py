"""What an audit found. An export keeps it, for a later audit to check the ledger against."""

from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from certification_pipeline.audit.verification import ChainHead, Problem
from certification_pipeline.errors import InputError
from certification_pipeline.ledger.standing import minute
from certification_pipeline.render.plain import lines
from certification_pipeline.report.base import Record

FILE_NAME = "heads.json"


class Summary(Record):
    schema_version: Literal[1] = 1
    audited_at: datetime
    intact: bool
    events: int
    problems: tuple[Problem, ...]
    compared_with: datetime | None = None
    """When the earlier export was made."""
    chains: dict[str, ChainHead]

    @classmethod
    def load(cls, export: Path) -> Self:
        """From an export's folder, or from that one file of it."""
        path = export / FILE_NAME if export.is_dir() else export
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the earlier export {path}: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"{path} is not the {FILE_NAME} of an audit's export.") from error

    def text(self) -> str:
        counted = f"{self.events:,} events in {len(self.chains):,} chains"
        if self.problems:
            named = (f"{each.code}  {each.subject}: {each.message}" for each in self.problems)
            return lines([*named, f"The ledger is NOT intact ({counted})."])
        if self.compared_with:
            since = minute(self.compared_with)
            return f"The ledger is intact: {counted}, which continue the export of {since}.\n"
        return (
            f"The ledger is intact: {counted}.\n"
            "To also rule out that it was cut short or rebuilt, pass --against an earlier export.\n"
        )
