"""The append-only record, from which every label is derived."""

from certification_pipeline.ledger.heads import Head, HeadChange, ParsedHead
from certification_pipeline.ledger.runs import Run
from certification_pipeline.ledger.store import Ledger

__all__ = ["Head", "HeadChange", "Ledger", "ParsedHead", "Run"]
