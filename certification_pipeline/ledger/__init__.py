"""The append-only record, from which every label is derived."""

from certification_pipeline.ledger.heads import Head
from certification_pipeline.ledger.new_head import ParsedHead
from certification_pipeline.ledger.runs import Run
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.ledger.view import LedgerView

__all__ = ["Head", "Ledger", "LedgerView", "ParsedHead", "Run"]
