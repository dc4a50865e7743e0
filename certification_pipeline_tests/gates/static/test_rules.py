"""Built-in rules, where a model's SQL or config is out of the ordinary."""

from datetime import timedelta

import pytest

from certification_pipeline.project.nodes import Column, DataTest, Hook, Hooks, Partitioning
from certification_pipeline_tests.gates.catalog.checking import TODAY, model, node
from certification_pipeline_tests.gates.static.judging import findings


@pytest.mark.parametrize(
    ("strategy", "breaks_key", "breaks_filter"),
    [("merge", False, True), ("append", True, False), ("insert_overwrite", False, False)],
)
def test_what_each_strategy_needs(strategy, breaks_key, breaks_filter):
    config = {"unique_key": ("x",), "partitioning": Partitioning("d")}
    fct = model(
        "f", "select 1", materialized="incremental", incremental_strategy=strategy, **config
    )
    assert bool(findings("incremental_unique_key", fct)) == breaks_key
    unfiltered = findings("incremental_partition_filter", fct)
    assert ["merge's target" in finding.message for finding in unfiltered] == [True] * breaks_filter


def test_rules_about_sql_see_the_incremental_branch_and_say_each_thing_once():
    source = "select x from d.typed\n{% if is_incremental() %}\n{{ newer() }}\n{% endif %}"
    branch = "where x > (select 1 from d.by_macro) union all select * from `p`.`d`.`fct`"
    forms = {
        "compiled": {"fct": "select x from d.typed\n"},
        "incremental": {"fct": f"select x from d.typed\n\n{branch}\n"},
    }
    found = findings("hardcoded_relations", model("fct", source), **forms)
    assert [(finding.name, finding.line) for finding in found] == [
        ("d.typed", 1),
        ("d.by_macro", 3),
    ]
    assert findings("select_star_in_final_cte", model("fct", source), **forms) == []


@pytest.mark.parametrize(
    "source",
    [
        "select 1 from {IF}{{ ref('a') }}{% else %}d.typed{END}",
        "select 1 from -- which?\n{IF}d.typed{END}",
        "select 1 from /* which\none? */ {IF}d.typed{END}",
        "select 1 from\n(\n{IF}d.typed{END})",
        "select 1 from {{ this }} a,\n\n{IF}d.typed{END}",
        "select 1 from {{ this }} {IF}JOIN d.typed using (x){END}",
        "select 1 {IF}where x > (select x from {{ target.schema }}.typed){END}",
        "select 1 {IF}where x{END} {IF}in (select 1 from {{ this }} a, d.typed){END}",
    ],
)
def test_a_typed_name_is_found_in_a_branch_that_was_not_compiled(source):
    source = source.replace("{IF}", "{% if var('x') %}").replace("{END}", "{% endif %}")
    [found] = findings("hardcoded_relations", model("fct", source), compiled={"fct": "select 1"})
    assert found.name.endswith(".typed")


def test_a_typed_name_is_found_inside_a_star():
    fct = model("fct", "select r.* replace ((select 1 from d.typed) as x) from {raw} r")
    assert [f.name for f in findings("hardcoded_relations", node("raw"), fct)] == ["d.typed"]


@pytest.mark.parametrize(("tested", "breaks"), [(["id"], False), (["id", "day"], True)])
def test_a_unique_combination_does_not_make_one_of_its_columns_unique(tested, breaks):
    arguments = {"combination_of_columns": tested}
    test = DataTest("t", generic="unique_combination_of_columns", arguments=arguments)
    fct = model("fct", "select 1 as id, 2 as day", tests=(test,))
    team = {"id": "keyed", "description": "d", "columns": "id", "require": {"tests": "unique"}}
    assert bool(findings("keyed", fct, policy={"team_rules": [team]})) == breaks


@pytest.mark.parametrize(("reads", "found"), [("p.d.raw", []), ("p.d.typed", ["p.d.typed"])])
def test_a_temporary_table_of_a_pre_hook_is_judged_by_what_it_reads(reads, found):
    hooks = {"fct": Hooks(pre=(Hook(f"create temp table recent as select x from {reads}", ""),))}
    fct = model("fct", "select x from recent", parents=("raw",))
    assert [f.name for f in findings("hardcoded_relations", node("raw"), fct, hooks=hooks)] == found


@pytest.mark.parametrize("last", ["*", "a.*", "x,\n  * except (x)"])
def test_the_stars_finding_is_on_the_last_select(last):
    sql = f"with a as (\n  select * from {{raw}}\n)\nselect\n  {last}\nfrom a"
    [finding] = findings("select_star_in_final_cte", node("raw"), model("fct", sql))
    assert finding.line == sql.count("\n")


def test_the_stars_line_is_exact_where_jinja_wrote_the_rest_of_it():
    source = "{{ config(a=1) }}\nselect * from {{ ref('raw') }} {{ newer() }}"
    forms = {
        "compiled": {"fct": "select * from a"},
        "incremental": {"fct": "select * from a limit 1"},
    }
    assert [
        f.line for f in findings("select_star_in_final_cte", model("fct", source), **forms)
    ] == [2]


def test_columns_are_not_counted_where_a_star_hides_some():
    fct = model("fct", "select *, 1 as x from {raw}")
    [finding] = findings("column_docs", node("raw"), fct)
    assert "star may bring in more" in finding.evidence[0]


def test_the_contracts_finding_gives_the_type_where_it_is_known():
    raw = node("raw", Column("id", data_type="int64"), Column("n", data_type="int64"))
    sql = "with a as (select id as k, cast(n as numeric) as v, n / 2 as n from {raw})"
    sql += " select k, v, n from a"
    found = findings("contract", raw, model("fct", sql, contract_enforced=True))
    assert [f.message.partition("contract.")[2] for f in found] == [
        " It is `int64`.",
        " It is `numeric`.",
        "",
    ]


@pytest.mark.parametrize(
    ("days", "approver", "why_not"),
    [(90, "Audit", None), (91, "audit", "max_days"), (1, "me", "approvers")],
)
def test_a_waiver_holds_only_within_the_limits(days, approver, why_not):
    terms = {"model": "fct", "rule": "owner", "reason": "r", "approver": approver}
    void = terms | {"expires": TODAY + timedelta(999)}
    policy = {
        "waivers": [terms | {"expires": TODAY + timedelta(days)}, *[void] * (not why_not)],
        "waiver_limits": {"max_days": 90, "approvers": ["audit"]},
    }
    [finding] = findings("owner", model("fct", "select 1"), policy=policy)
    assert finding.severity == ("error" if why_not else "warning")
    assert not why_not or f"waiver_limits.{why_not}" in finding.evidence[0]


KEYED = tuple(DataTest(name, generic=name, column="id") for name in ("unique", "not_null"))


@pytest.mark.parametrize(
    ("rule", "sql", "more", "offer"),
    [
        ("owner", "select 1 as x", {}, "--owner EMAIL` writes it"),
        ("owner", "select 1 as x", {"package": "installed"}, None),
        ("contract", "select 1 as x", {}, "enforces it"),
        ("contract", "select 1 as x", {"materialized": "external"}, None),
        ("grain_tests", "select id from {raw}", {"tests": KEYED}, "writes it from its tests"),
        ("grain_tests", "select id from {raw}", {"tests": KEYED[:1]}, "proposes one"),
        ("column_docs", "select id from {raw}", {}, "copies its description from raw"),
        ("column_docs", "select id + 1 as id from {raw}", {}, None),
        ("select_star_in_final_cte", "select * from {raw}", {}, "spells them out"),
        ("select_star_in_final_cte", "select * replace (1 as id) from {raw}", {}, None),
    ],
)
def test_a_finding_says_when_fix_can_mend_it(rule, sql, more, offer):
    raw = node("raw", Column("id", "The key."))
    [finding] = findings(rule, raw, model("fct", sql, **{"package": "p"} | more))
    assert bool(finding.fix) == ("certify fix fct" in finding.remedy) == bool(offer)
    assert not offer or offer in finding.remedy
