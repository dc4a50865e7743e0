"""Two relations to their differences, and one relation to its digests.

It writes probes and reads their answers. It runs nothing, and knows nothing of gates.
"""

from certification_pipeline.compare.comparison import Comparison
from certification_pipeline.compare.difference import Difference, RowCounts, SampleRow, Total
from certification_pipeline.compare.digests import Digester, by_month, merged
from certification_pipeline.compare.layout import Layout, Rows, layout_of, measures_of
from certification_pipeline.compare.slices import day_of, month_of, since_sql
from certification_pipeline.compare.volatility import Volatility, may_vary, volatile_columns

__all__ = [
    "Comparison",
    "Difference",
    "Digester",
    "Layout",
    "RowCounts",
    "Rows",
    "SampleRow",
    "Total",
    "Volatility",
    "by_month",
    "day_of",
    "layout_of",
    "may_vary",
    "measures_of",
    "merged",
    "month_of",
    "since_sql",
    "volatile_columns",
]
