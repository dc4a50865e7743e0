"""Digests are kept for years, so their values are pinned, and are the same on every warehouse."""

import hashlib

import pytest

from certification_pipeline.compare import Layout, merged
from certification_pipeline.report.digest import Digest
from certification_pipeline_tests.compare.test_comparison import in_duckdb

TEXT_FORMS = {
    "whole": ("-120", "-120"),
    "cents": ("NUMERIC '100.50'", "100.5"),
    "round_sum": ("NUMERIC '100.00'", "100"),
    "name": ("'Zoë 1.0'", "Zoë 1.0"),
    "blank": ("''", ""),
    "missing": ("CAST(NULL AS STRING)", None),
    "flag": ("TRUE", "true"),
    "day": ("DATE '2026-11-30'", "2026-11-30"),
    "clock": ("TIME '10:00:00'", "10:00:00"),
    "wall": ("DATETIME '2026-11-30 10:00:00.250'", "2026-11-30 10:00:00.25"),
    "instant": ("TIMESTAMP '2026-11-30 10:00:00+02'", "2026-11-30 08:00:00"),
    "bytes": ("b'Hi'", "4869"),
    "list": ("[1, 2]", "[1,2]"),
    "nested": ("STRUCT('x' AS a)", '{"a":"x"}'),
}
BY_ID = Layout(("id",))


def stated(*texts):
    joined = "".join("~" if text is None else f"{len(text)}:{text}" for text in texts)
    return hashlib.md5(joined.encode()).digest()[6::-1].hex()


@pytest.mark.parametrize("engine", ["duck", "bigquery"])
def test_known_values(request, engine):
    cells = ", ".join(f"{sql} AS {name}" for name, (sql, _) in TEXT_FORMS.items())
    sql = f"SELECT 7 AS id, {cells}, CAST(2.5 AS FLOAT64) AS rate"

    slices = request.getfixturevalue(engine).digests(
        in_duckdb(sql) if engine == "duck" else sql, BY_ID
    )

    expected = {name: stated("7", text) for name, (_, text) in TEXT_FORMS.items()}
    expected |= {"id": stated("7", "7"), "rate": "~-12313052819123225"}
    assert slices == {f"bucket {int(stated('7'), 16) % 64:02}": Digest(rows=1, columns=expected)}


def test_a_decimal_with_no_whole_digits_has_its_zero(duck):
    [digest] = duck.digests("SELECT 7 AS id, CAST(-0.5 AS DECIMAL(2, 2)) AS r", BY_ID).values()

    assert digest.columns["r"] == stated("7", "-0.5")


def whole(duck, amount, layout=BY_ID, more=""):
    sql = f"SELECT id, id % 7 AS kind, {amount} AS amount{more} FROM range(20000) AS t (id)"
    return merged(duck.digests(sql, layout), layout)


def test_floats_may_differ_in_their_last_digits_and_not_by_a_cent(duck):
    amount = "CAST(id AS DOUBLE) * 1.005"
    closed = whole(duck, amount)

    assert closed.matches(whole(duck, f"{amount} * (1 + 1e-13 * (id % 5)) + 1e-12"))
    assert closed.changed_columns(whole(duck, f"{amount} + 0.01 * (id = 9999)::INT")) == ["amount"]
    swapped = f"CASE id WHEN 1 THEN 2.01 WHEN 2 THEN 1.005 ELSE {amount} END"
    assert closed.changed_columns(whole(duck, swapped)) == ["amount"]


def test_a_new_column_changes_nothing_and_rows_with_no_key_keep_their_values_together(duck):
    closed = whole(duck, "id", Layout())

    assert closed.matches(whole(duck, "id", Layout(), more=", 1 AS new"))
    assert not closed.matches(whole(duck, "19999 - id", Layout()))
