"""What a comparison finds."""

from decimal import Decimal

import pytest

from certification_pipeline.compare import Layout, SampleRow, Total
from certification_pipeline_tests.warehouses.sites import union

BY_ID = Layout(("id",))
NESTED_KEY = Layout(("id", "list", "document"))


@pytest.fixture
def compare(comparer):
    return comparer.compare


def counts(difference):
    rows = difference.rows
    return rows.added, rows.removed, rows.changed, dict(rows.columns)


def test_rows_columns_totals_and_a_sample(compare):
    before = union(
        "1 AS id, DATE '2026-10-31' AS day, NUMERIC '1.10' AS fee, 5 AS held, 'x' AS gone",
        "2, DATE '2026-11-01', NUMERIC '2.20', 6, 'x'",
        "3, DATE '2026-11-02', NUMERIC '3.30', 7, 'x'",
        "NULL, DATE '2026-11-02', NULL, NULL, NULL",
    )
    after = union(
        "5 AS held, NUMERIC '1.10' AS `FEE`, DATE '2026-10-31' AS day, 1 AS `ID`, 'y' AS `order`",
        "6, NUMERIC '2.21', DATE '2026-11-01', 2, 'y'",
        "NULL, NULL, DATE '2026-11-02', NULL, NULL",
        "9, NULL, DATE '2026-11-02', 4, NULL",
    )
    layout = Layout(("id",), "day", additive=("fee",), semi_additive=("held",))

    found = compare(before, after, layout, sample_rows=5)

    assert counts(found) == (1, 1, 1, {"FEE": 1})
    assert found.layout.key == ("ID",)
    assert [f.name for f in (*found.added_columns, *found.removed_columns)] == ["order", "gone"]
    assert found.moved_totals == [
        Total("2026-11", "FEE", Decimal("5.50"), Decimal("2.21")),
        Total("2026-11", "held", Decimal(7), Decimal(9)),
    ]
    assert [(r.before and r.before["ID"], r.after and r.after["ID"]) for r in found.sample] == [
        ("2", "2"),
        ("3", None),
        (None, "4"),
    ]
    assert found.sample[0].changed == ("FEE",)


@pytest.mark.parametrize("fee", [2, 3])
def test_it_takes_each_sides_own_digests(comparer, fee):
    before, after = (union("1 AS id, 1 AS fee", f"2, {each}") for each in (2, fee))

    found = comparer.compare(before, after, BY_ID, digests=True)

    assert (found.before, found.after) == tuple(comparer.digests(s, BY_ID) for s in (before, after))


def test_a_repeated_key_makes_them_multisets(compare):
    twice = ["1 AS id, 0.3 AS rate", "1, 0.3"]
    after = union("1 AS id, CAST(0.1 AS FLOAT64) + 0.2 AS rate", *twice, "1, 0.3")

    found = compare(
        f"SELECT id, CAST(rate AS FLOAT64) AS rate FROM ({union(*twice)}) AS twice",
        after,
        BY_ID,
        sample_rows=5,
    )

    assert (found.layout.key, counts(found)) == ((), (2, 0, 0, {}))
    assert found.sample == (SampleRow(None, {"id": "1", "rate": "0.3"}, count=2),)


@pytest.mark.parametrize("layout", [Layout(), NESTED_KEY])
def test_arrays_structs_json_bytes_and_nan(compare, layout):
    def row(number, member):
        return (
            f"{number} AS id, [1, 2] AS list, STRUCT({member} AS a, ['x'] AS b) AS nested,"
            " PARSE_JSON('{\"k\": 1}') AS document, b'ab' AS bytes, CAST('nan' AS FLOAT64) AS f"
        )

    found = compare(union(row(1, 1), row(2, 1)), union(row(1, 1), row(2, 2)), layout)

    assert counts(found) == ((0, 0, 1, {"nested": 1}) if layout.key else (1, 1, 0, {}))


def test_a_retyped_column_is_compared_by_its_values(compare):
    before = "SELECT 1 AS id, 10 AS a, 2 AS b, DATE '2026-01-01' AS c, 7 AS d, 1 AS e"
    after = (
        "SELECT '1' AS id, NUMERIC '10.00' AS a, CAST(2 AS FLOAT64) AS b,"
        " DATETIME '2026-01-01 00:00:00' AS c, NUMERIC '7.000000001' AS d, [1] AS e"
    )

    found = compare(before, after, BY_ID)

    assert counts(found) == (0, 0, 1, {"d": 1, "e": 1})
    assert [new.name for _, new in found.retyped_columns] == ["id", "a", "b", "c", "d", "e"]


@pytest.mark.parametrize("layout", [Layout(), BY_ID])
def test_tolerances_and_ignored_columns(compare, layout):
    before = union("1 AS id, NUMERIC '1.00' AS fee, 'a' AS note", "2, NUMERIC '2.00', 'a'")
    after = union("1 AS id, NUMERIC '1.01' AS fee, 'b' AS note", "2, NUMERIC '2.02', 'b'")

    found = compare(before, after, layout, ignored=["NOTE"], tolerance={"Fee": Decimal("0.01")})

    assert counts(found) == ((0, 0, 1, {"fee": 1}) if layout.key else (1, 1, 0, {}))


def test_days_start_in_the_time_zone(compare):
    rows = "SELECT TIMESTAMP '2026-10-31 20:00:00+00' AS booked, 1 AS fee"
    layout = Layout((), "booked", "Asia/Tokyo", additive=("fee",))

    found = compare(f"SELECT * FROM ({rows}) AS one WHERE FALSE", rows, layout)

    assert list(found.slices) == ["2026-11-01"]
    assert found.moved_totals == [Total("2026-11", "fee", Decimal(0), Decimal(1))]


def test_with_no_column_in_common_only_the_number_of_rows_is_compared(compare):
    found = compare("SELECT 1 AS a", union("1 AS b", "2"), BY_ID, sample_rows=1)

    assert counts(found) == (1, 0, 0, {})


def test_names_with_capitals_spaces_and_our_own_aliases(compare):
    names = ["`Client No`", "slice", "surplus", "c0", "a", "k"]
    before, after = (f"SELECT {', '.join(f'{n} AS {name}' for name in names)}" for n in (1, 2))

    found = compare(before, after.replace("2", "1", 1), Layout(("client no",)), digests=True)

    assert list(found.rows.columns) == names[1:]


def test_floats_are_equal_within_a_billionth_and_decimals_only_exactly(compare):
    def row(last_digit, *values):
        floats = ", ".join(
            f"CAST('{value}' AS FLOAT64) AS f{at}" for at, value in enumerate(values)
        )
        return f"SELECT 1 AS id, {floats}, NUMERIC '99999999999999999999.00000000{last_digit}' AS d"

    before, after = (
        row(1, 1e6, 1e6, 0, "inf", 1e308),
        row(2, 1e6 + 1e-4, 1e6 + 0.01, 3e-11, 1e308, -1e308),
    )

    assert list(compare(before, after, BY_ID).rows.columns) == ["f1", "f3", "f4", "d"]
