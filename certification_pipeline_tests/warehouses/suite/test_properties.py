"""The SQL gives what a plain Python comparison gives, on many rows and on odd ones.

The cases are in standard SQL, and hold what BigQuery has not, or is too slow to be asked.
"""

import os
from collections import Counter, defaultdict
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certification_pipeline.compare import Layout, by_month, merged
from certification_pipeline_tests.warehouses.sites import Comparer

ON = ["duckdb", "postgres"]
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 25))
DAYS = [date(2026, 10, 30), date(2026, 10, 31), date(2026, 11, 1)]
BIG = Decimal("12345678901234567890.000000001")
COLUMNS = {
    "id": ("INTEGER", [1, 2, 3, 4, 5, 6]),
    "day": ("DATE", DAYS),
    "Order": ("VARCHAR", ["", "~", "a", "A", "1:a", "NULL"]),
    "fee": ("DECIMAL(38, 9)", [Decimal(0), Decimal("-0.01"), BIG, BIG.copy_negate(), Decimal(10)]),
    "rate": ("DOUBLE PRECISION", ["0", "0.3", "0.31", "1e300", "nan", "inf", "-inf"]),
    "share": ("DOUBLE PRECISION", ["1", "2"]),
    "tags": ("VARCHAR[]", [(), ("NULL",), ("'a'", "'b'"), ("'b'", "'a'")]),
}
NAMES = list(COLUMNS)
BY_ID = Layout(("id",))

rows = st.tuples(*(st.sampled_from([*values, None]) for _, values in COLUMNS.values()))
keys = st.sampled_from([(), ("id",), ("day", "id"), ("id", "Order", "tags")])


@pytest.fixture(scope="module")
def comparer(site):
    with site.session() as session:
        yield Comparer(session, site.dialect)


@st.composite
def two_tables(draw):
    """The second is the first with a few rows dropped, repeated, edited or new."""
    before = draw(st.lists(rows, max_size=6, unique_by=draw(st.sampled_from([id, lambda r: r[0]]))))
    after = []
    for row in before:
        other, at = draw(rows), draw(st.integers(0, len(NAMES) - 1))
        edited = (*row[:at], other[at], *row[at + 1 :])
        after += draw(st.sampled_from([[row], [edited], [row], [], [edited], [row, row]]))
    return before, draw(st.permutations(after + draw(st.lists(rows, max_size=1))))


def query(table, noise=1):
    def cell(value, data_type):
        text = f"ARRAY[{', '.join(value)}]" if isinstance(value, tuple) else repr(str(value))
        cast = f"CAST({'NULL' if value is None else text} AS {data_type})"
        return f"{cast} * {noise}" if data_type == "DOUBLE PRECISION" else cast

    listed = ", ".join(
        f"({', '.join(cell(v, kind) for v, (kind, _) in zip(row, COLUMNS.values(), strict=True))})"
        for row in table or [(None,) * len(NAMES)]
    )
    names = ", ".join(f'"{name}"' for name in NAMES)
    return f"SELECT * FROM (VALUES {listed}) AS t ({names}) WHERE {bool(table)}"


def plain_comparison(before, after, key):
    """The key that held, the rows added, removed and changed, and the changes of each column."""
    old, new = ({tuple(r[NAMES.index(k)] for k in key): r for r in t} for t in (before, after))
    if not key or (len(old), len(new)) != (len(before), len(after)):
        old, new = Counter(before), Counter(after)
        return (), (new - old).total(), (old - new).total(), 0, {}
    pairs = [(old[each], new[each]) for each in old.keys() & new.keys() if old[each] != new[each]]
    columns = Counter(n for pair in pairs for n, b, a in zip(NAMES, *pair, strict=True) if b != a)
    return key, len(new.keys() - old.keys()), len(old.keys() - new.keys()), len(pairs), columns


def by_day(table):
    days = defaultdict(Counter)
    for row in table:
        days[str(row[1] or "undated")][row] += 1
    return days


def billionths(table, month):
    days = by_day(table)
    in_month = (days[day].elements() for day in days if day[:7] == (month or "undated"))
    ratios = ((row[3] or 0).as_integer_ratio() for each in in_month for row in each)
    return sum(top * 10**9 // bottom for top, bottom in ratios)


@settings(max_examples=EXAMPLES, deadline=None, derandomize=True, database=None)
@given(two_tables(), keys)
def test_the_difference_is_that_of_a_plain_comparison(comparer, tables, key):
    before, after = tables
    layout = Layout(key, period="day", additive=("fee",))

    found = comparer.compare(query(before), query(after, noise=1 + 1e-13), layout, digests=True)

    counts = found.rows.added, found.rows.removed, found.rows.changed, found.rows.columns
    assert (found.layout.key, *counts) == plain_comparison(before, after, key)
    assert (found.rows_before, found.rows_after) == (len(before), len(after))
    for total in found.totals:
        for amount, table in ((total.before, before), (total.after, after)):
            top, bottom = amount.as_integer_ratio()
            assert top * 10**9 // bottom == billionths(table, total.month)
    old, new = by_day(before), by_day(after)
    days = {day for day in {*old, *new} if old[day] != new[day]}
    assert set(found.slices) == days
    for day in found.before.keys() & found.after.keys():
        assert found.before[day].matches(found.after[day]) == (day not in days)


@settings(max_examples=EXAMPLES // 4, deadline=None, derandomize=True, database=None)
@given(st.lists(rows, min_size=1, max_size=8), keys.filter(bool))
def test_days_add_up_to_months_and_to_the_whole_however_it_is_sliced(comparer, table, key):
    layout = Layout(key, period="day", additive=("fee",))
    days = comparer.digests(query(table), layout)
    buckets = comparer.digests(query(table[::-1]), Layout(key, additive=("fee",)))

    assert merged(days, layout) == merged(buckets, layout)
    assert merged(days, layout) == merged(
        {str(m): d for m, d in by_month(days, layout).items()}, layout
    )


def whole(comparer, amount, layout=BY_ID, more=""):
    ids = "generate_series(0, 1999) AS t (id)"
    sql = f"SELECT id, id % 7 AS kind, {amount} AS amount{more} FROM {ids}"
    return merged(comparer.digests(sql, layout), layout)


def test_floats_may_differ_in_their_last_digits_and_not_by_a_cent(comparer):
    amount = "CAST(id AS DOUBLE PRECISION) * 10.05"
    closed = whole(comparer, amount)

    assert closed.matches(whole(comparer, f"{amount} * (1 + 1e-13 * (id % 5)) + 1e-12"))
    assert closed.changed_columns(whole(comparer, f"{amount} + 0.01 * (id = 1999)::INT")) == [
        "amount"
    ]
    swapped = f"CASE id WHEN 1 THEN 20.1 WHEN 2 THEN 10.05 ELSE {amount} END"
    assert closed.changed_columns(whole(comparer, swapped)) == ["amount"]


def test_a_new_column_changes_nothing_and_rows_with_no_key_keep_their_values_together(comparer):
    closed = whole(comparer, "id", Layout())

    assert closed.matches(whole(comparer, "id", Layout(), more=", 1 AS new"))
    assert not closed.matches(whole(comparer, "1999 - id", Layout()))


def test_a_decimal_with_no_whole_digits_has_its_zero(comparer):
    narrow, wide = (f"SELECT CAST(-0.5 AS DECIMAL({digits}, 2)) AS r" for digits in (2, 9))

    assert comparer.digests(narrow) == comparer.digests(wide)


def test_names_with_quotes_dots_and_braces(comparer):
    before, after = (
        f'SELECT 1 AS "No. of ""client""", {n} AS "{{0}}", 3 AS "100%"' for n in (1, 2)
    )

    found = comparer.compare(
        before, after, Layout(('No. of "client"',)), digests=True, sample_rows=1
    )

    assert found.sample[0].changed == ("{0}",)


def test_a_thousand_columns(comparer):
    def table(changed):
        cells = (f"id + {int(n == changed)} AS c{n}" for n in range(1000))
        return f"SELECT id, {', '.join(cells)} FROM generate_series(1, 3) AS t (id)"

    rows = comparer.compare(table(None), table(998), BY_ID).rows

    assert (rows.changed, rows.columns) == (3, {"c998": 3})
