import jinja2
import pytest

from certification_pipeline.pipeline.mutate.mutants import (
    changed_lines,
    in_turn,
    mutants_of,
    with_marks,
)
from certification_pipeline.pipeline.mutate.mutants.operators import OPERATORS
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import CompiledUnitTest, Macro, Model, Relation, UnitTest
from certification_pipeline.sql.parsing import parse_query

KEY = "model.shop.fees"
TYPES = {"gross": "DECIMAL", "net": "DECIMAL", "opened": "DATE", "closed": "DATE"}

# For each operator, a query and what each of its mutants makes of a part of it.
CASES = {
    "arithmetic": (
        "select t.*, a*b, count(*), current_date - 3, -c from t",
        {"*b": "/ b", "- 3": "+ 3"},
    ),
    "term_dropped": (
        "select a * (1 - d), least(a + b, 9) from t",
        [
            *(("a * (1 - d)", "a"), ("1 - d", "1"), ("a + b", "a")),
            *(("least(a + b, 9)", "(a + b)"), ("least(a + b, 9)", "9")),
        ],
    ),
    "constant": (
        "select 0.09, 0.9, cast(a as decimal(18, 2)), round(b, 4), count(1), d + interval '3 days'"
        " from t where x = 365 and exists (select 1 from u) group by 1 order by 2",
        {"0.09": "0.10", "0.9": "1.0", "x = 365": "x = 366", "'3 days'": "'4 days'"},
    ),
    "boundary": (
        "select a from t where a < 5 and b between lo and hi",
        [
            ("< 5", "<= 5"),
            ("b between lo and hi", "(b between lo and hi and b <> lo)"),
            ("b between lo and hi", "(b between lo and hi and b <> hi)"),
        ],
    ),
    "comparison_reversed": ("select a >= b from t", {">= b": "<= b"}),
    "join_kind": (
        "select a from t LEFT OUTER JOIN u using (a) join v using (a) cross join w",
        {"LEFT OUTER JOIN": "inner join", "a) join": "a) left join"},
    ),
    "join_condition": (
        "select a from t join u on t.a = u.a and u.b is not null",
        {"t.a = u.a": "true", "u.b is not null": "true"},
    ),
    "filter_dropped": (
        "select a from t where (x or y in (1, 2)) group by a having sum(b) > 0",
        {"(x or y in (1, 2))": "true", "x": "false", "y in (1, 2)": "false", "sum(b) > 0": "true"},
    ),
    "filter_negated": (
        "select a from t where d > date '2026-01-01' -- why\n",
        {"d > date '2026-01-01'": "not (d > date '2026-01-01')"},
    ),
    "function": ("select SUM(a), min(b) from t", {"SUM": "max", "min": "max"}),
    "guard_dropped": (
        "select ifnull(a + b, 0), abs(c), -d from t",
        {"ifnull(a + b, 0)": "(a + b)", "abs(c)": "c", "-d": "d"},
    ),
    "duplicates": (
        "select count(distinct a) from t union all select distinct b is distinct from c from u",
        {"(distinct": "(", "select distinct": "select", "union all": "union distinct"},
    ),
    "branch_dropped": (
        "select case when p and q then 1 end, case kind when 'z' then 2 end from t",
        {"p and q": "false", "p": "true", "q": "true", "'z'": "null"},
    ),
    "other_column": (
        "select t.gross, t.net + 1 as n, other from t where t.opened < today",
        {"t.gross": "t.net as gross", "t.net": "t.gross"},
    ),
    "rounding": ("select round(a / 3, 2) from t", {"round(a / 3, 2)": "round(a / 3, 1)"}),
    "window": (
        "select sum(a) over (partition by k order by x desc nulls last, z) from t",
        {"k": "(k) is null", "x desc": "x asc", "z": "z desc"},
    ),
}


def project_of(source, compiled=None, macros=(), **more):
    model = Model(
        KEY,
        "fees",
        Relation(None, None, "fees"),
        path="fees.sql",
        raw_sql=source,
        unit_tests=(UnitTest("unit", "unit"),),
        macros=tuple(macro.unique_id for macro in macros[:1]),
    )
    known = {macro.unique_id: macro for macro in macros}
    sql = {KEY: compiled or source}
    return Project("shop", "duckdb", {KEY: model}, macros=known, compiled=sql, **more)


def mutants(project, operator=None, dialect="duckdb", marked=None):
    every = mutants_of(project.models[KEY], project, dialect, TYPES, marked)
    return [mutant for mutant in every if operator in (None, mutant.operator)]


@pytest.mark.parametrize("dialect", ["duckdb", "bigquery", "postgres"])
@pytest.mark.parametrize("operator", [each.__name__ for each in OPERATORS])
def test_each_operator_makes_its_edits_and_no_other_change(operator, dialect):
    sql, edits = CASES[operator]
    project = project_of(sql)
    found = mutants(project, operator, dialect)
    expected = edits.items() if isinstance(edits, dict) else edits
    assert sorted((each.original, each.mutated) for each in found) == sorted(expected)
    for mutant in found:
        planted = mutant.planted_in(project).compiled[KEY]
        by_hand = sql.replace(mutant.original, mutant.mutated)
        assert parse_query(planted, dialect) == parse_query(by_hand, dialect)


def test_a_mutant_in_a_macro_is_at_the_call():
    lines = [
        "",
        "{% set rate %}7{% endset %}{% set about = {'a': {'b': 1}} -%}",
        "select",
        "  {{ scaled('a', rate | int) }},",
        "  {{- scaled('b',",
        "     8) }},",
        "  {% for n in (2, 3) %}",
        "  c - {{ n }},",
        "  {% endfor %} '{{ rate }}', d + 1",
        "from t",
    ]
    source = "\ufeff" + "\r\n".join(lines)
    sql, marked = (
        jinja2.Template(text).render(scaled="\n  abs(\n  {} * {}\n)\n".format)
        for text in (source[1:], with_marks(source))
    )
    project = project_of(source, sql)
    found = {m.original: list(m.lines) for m in mutants(project, "arithmetic", marked=marked)}
    assert found == {"* 7": [4], "* 8": [5, 6], "- 2": [8], "- 3": [8], "+ 1": [9]}


def test_a_unit_test_gets_the_edit_unless_it_overrides_that_code():
    fixture = "with __dbt__cte__t as (select 2 * 3 as a)"
    unit = CompiledUnitTest(f"{fixture} select a * 5 from __dbt__cte__t where a > 0", "", None)
    project = project_of('select a * 2 from "db"."t"', unit_tests={"unit": unit})
    tested = {
        each.mutated: " ".join(each.planted_in(project).unit_tests["unit"].sql.split())
        for each in mutants(project)
    }
    assert tested == {
        "/ 2": unit.sql.replace("a * 5", "a / 5"),
        "a": unit.sql.replace("a * 5", "a"),
        "a * 3": unit.sql,
    }


def test_what_could_never_end_is_not_mutated():
    sql = (
        "with recursive n (i) as (select 1 union all select i + 1 from n where i < 9)"
        " select i * 2 from n"
    )
    assert {each.mutated for each in mutants(project_of(sql))} == {"/ 2", "i", "i * 3"}


def test_secrets_and_what_dbt_read_from_production_are_masked():
    source = "select a from t where b = '{{ client }}' and c = '{{ key }}' and d = 'x'"
    sql = source.replace("{{ client }}", "Acme").replace("{{ key }}", "hunter22")
    known = {"queried": {KEY}, "secrets": {"hunter22"}}
    found = mutants(project_of(source, sql, **known), "filter_dropped")
    assert [each.original for each in found] == ["b = ***", "c = ***", "d = 'x'"]


def test_the_first_few_are_one_of_each_kind_whatever_their_order():
    sql = "select a + 1, b + 2, c + 3, d + 4, sum(e) from t where f < g"
    found = mutants(project_of(sql))
    kinds = {each.operator for each in found}
    assert {each.operator for each in in_turn(found)[: len(kinds)]} == kinds
    assert in_turn(found) == in_turn(reversed(found))


def test_a_line_has_changed_if_its_words_have_or_those_of_the_jinja_that_it_uses():
    before = {
        "fees.sql": b"select\r\n a,\r\n {{ fee() }},\r\n b\r\nfrom {{ t }}",
        "macros.sql": b"fee calls rate\nrate is 1",
    }
    macros = (
        Macro("macro.shop.fee", "fee", "shop", "macros.sql", "fee calls rate", ("rate",)),
        Macro("rate", "rate", "shop", "macros.sql", "rate is 2"),
    )
    project = project_of(
        "select\n    a,\n {{ fee() }},\n b {% set t = 1 %}\nfrom {{ t }}", macros=macros
    )
    assert changed_lines(project.models[KEY], project, before.get) == {3, 4, 5}
    assert changed_lines(project.models[KEY], project, {}.get) == {1, 2, 3, 4, 5}
