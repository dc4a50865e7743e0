"""Digests are kept for years, so their values are pinned, and are the same on every warehouse."""

import hashlib
from decimal import Decimal

from certification_pipeline.compare import Layout, by_month
from certification_pipeline.report.digest import Digest
from certification_pipeline_tests.warehouses.sites import union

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
    "words": ("['a, b', 'é']", '["a, b","é"]'),
    "document": (
        """PARSE_JSON('{"aa": ": ", "b": [1, {"c": null}]}')""",
        '{"aa":": ","b":[1,{"c":null}]}',
    ),
}
BY_ID = Layout(("id",))


def stated(*texts):
    joined = "".join("~" if text is None else f"{len(text)}:{text}" for text in texts)
    return hashlib.md5(joined.encode()).digest()[6::-1].hex()


def test_known_values(comparer):
    cells = ", ".join(f"{sql} AS {name}" for name, (sql, _) in TEXT_FORMS.items())
    sql = f"SELECT 7 AS id, {cells}, CAST(2.5 AS FLOAT64) AS rate"

    slices = comparer.digests(sql, BY_ID)

    expected = {name: stated("7", text) for name, (_, text) in TEXT_FORMS.items()}
    expected |= {"id": stated("7", "7"), "rate": "~-12313052819123225"}
    assert slices == {f"bucket {int(stated('7'), 16) % 64:02}": Digest(rows=1, columns=expected)}


def test_a_periods_digest_and_totals(comparer):
    rows = union(
        "1 AS id, TIMESTAMP '2026-10-31 20:00:00+00' AS booked, NUMERIC '-0.50' AS fee",
        "2, TIMESTAMP '2026-11-30 14:00:00+00', NUMERIC '2'",
        "3, TIMESTAMP '2026-11-30 15:00:00+00', NUMERIC '4'",
    )
    layout = Layout(("id",), "booked", "Asia/Tokyo", additive=("fee",))

    november = by_month(comparer.digests(rows, layout), layout)["2026-11"]

    fees = (int(stated("1", "-0.5"), 16) + int(stated("2", "2"), 16)) % 2**56
    assert (november.rows, november.totals) == (2, {"fee": Decimal("1.5")})
    assert november.columns["fee"] == f"{fees:014x}"
