"""How figures come back: in one text for each row, so that one statement can return all kinds."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from certification_pipeline.compare.values import chained
from certification_pipeline.warehouses.spelling import Spelling


def sums_sql(terms: Sequence[str], spelling: Spelling) -> str:
    texts = [f"COALESCE(CAST(SUM({term}) AS {spelling.text}), '0') || ' '" for term in terms]
    return f"{chained(texts, '||')} AS sums"


def sums_in(row: Mapping[str, Any]) -> list[Decimal]:
    return [Decimal(text) for text in row["sums"].split()]
