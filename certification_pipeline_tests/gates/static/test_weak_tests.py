"""Which configs keep a required test from counting."""

import pytest

from certification_pipeline.project.nodes import Column, DataTest, Macro
from certification_pipeline_tests.gates.catalog.checking import model
from certification_pipeline_tests.gates.static.judging import findings

COUNTS, MAY_MISS, DOES_NOT_COUNT = None, "warning", "error"


def judged(generic, column="x", **config):
    test = DataTest("t", generic=generic, column=column, **config)
    fct = model("fct", "select 1 as x", Column(column), tests=(test,), meta={"grain": [column]})
    policy = {"static": {"required_tests": {"grain": [generic]}}}
    return next((finding.severity for finding in findings("grain_tests", fct, policy=policy)), None)


@pytest.mark.parametrize(
    "where",
    [
        "false", "null", "1 = 0", "not true", "1 + 1 > 2", "'a' = 'b'", "y = null", "y != y",
        "y > 5 and y < 3", "y = 1 and y = 2", "y > 1 + 1 and y <= 2", "y between 3 and -1",
        "y is null and y is not null", "y and not y", "y in ('a', 'b') and y not in ('a', 'b')",
        "y not in (1, null)", "d > date '2026-02-01' and d < '2026-01-01'",
        "1 = 0 and lower(y) = 'a'", "not (true or f(y))", "case when 1 > 2 then true end",
        "(y < 1 or y > 9) and y between 2 and 8 and d > current_date", "`a.b` = 1 and `a.b` = 2",
        "x is null",
    ],
)  # fmt: skip
def test_a_where_that_keeps_no_bad_row(where):
    assert judged("unique", where=where) == DOES_NOT_COUNT


@pytest.mark.parametrize(
    "where",
    [
        "true", "y > 1 and y < 2", "y > 'b' and y < 'A'", "y = 1 or 1 = 0", "y is null",
        "d >= current_date - 7", "not f(y)", "y + 1 > 5 and y < 3", "y = z and y != 1",
        "y in (select 1) and y = 2", "y = '1' and y = 1", "d > '2026-01-01' and d < '2026-01-02'",
        "y > 100000000000000000 and y < 100000000000000001", "rand() < 0.5", "((",
        "exists (select 1 from t where false)", " or ".join(f"c{n} = 1" for n in range(40)),
    ],
)  # fmt: skip
def test_a_where_that_may_keep_one(where):
    assert judged("unique", where=where) == MAY_MISS


@pytest.mark.parametrize(
    ("generic", "config", "expected"),
    [
        ("not_null", {"where": "x is not null"}, DOES_NOT_COUNT),
        ("not_null", {"where": "x + 1 > 0"}, DOES_NOT_COUNT),
        ("not_null", {"where": "coalesce(x, 0) = 0"}, MAY_MISS),
        (
            "accepted_values",
            {"where": "x in ('a')", "arguments": {"values": ["a"]}},
            DOES_NOT_COUNT,
        ),
        ("accepted_values", {"where": "x = 1", "arguments": {"values": [1, 2]}}, DOES_NOT_COUNT),
        ("accepted_values", {"where": "x != 'a'", "arguments": {"values": ["a"]}}, MAY_MISS),
        ("unique", {"error_if": ">= 1"}, COUNTS),
        ("unique", {"error_if": "> 1"}, DOES_NOT_COUNT),
        ("unique", {"error_if": "= 1"}, DOES_NOT_COUNT),
        ("unique", {"error_if": "between 1 and 100"}, DOES_NOT_COUNT),
        ("unique", {"limit": 0}, DOES_NOT_COUNT),
        ("unique", {"limit": 10}, COUNTS),
        ("unique", {"fail_calc": "0"}, DOES_NOT_COUNT),
        ("unique", {"fail_calc": "coalesce(sum(n_records), 0)", "error_if": "> 1"}, COUNTS),
        ("unique", {"fail_calc": "countif(n_records > 2)"}, DOES_NOT_COUNT),
        ("unique", {"fail_calc": "sum(amount)"}, MAY_MISS),
        ("unique", {"error_if": "> (select 0)"}, MAY_MISS),
        ("not_null", {"fail_calc": "count(x)"}, DOES_NOT_COUNT),
        ("not_null", {"fail_calc": "floor(count(*) / 10)"}, DOES_NOT_COUNT),
    ],
)
def test_whether_one_bad_row_fails_it(generic, config, expected):
    assert judged(generic, **config) == expected


@pytest.mark.parametrize("name", ["No. of client", "Amount (USD)", "a || b", "a, b"])
def test_any_legal_name_can_be_the_grain(name):
    assert judged("unique", name) == judged("not_null", name, error_if="> 0") == COUNTS


def test_an_alias_whose_vars_may_select_no_row_is_no_proof():
    macros = {
        "m": Macro("m", "test_recently_unique", "p", "a.sql", "{{ window() }}", ("w",)),
        "w": Macro("w", "window", "p", "a.sql", "where day > '{{ var('start') }}'"),
    }
    test = DataTest("t", generic="recently_unique", column="x", macros=("m",))
    fct = model("fct", "select 1 as x", tests=(test,), meta={"grain": ["x"]})
    own = {"test_aliases": {"unique": "recently_unique"}, "required_tests": {"grain": "unique"}}
    [finding] = findings("grain_tests", fct, policy={"static": own}, macros=macros)
    assert (finding.severity, "`start`" in finding.message) == ("warning", True)
