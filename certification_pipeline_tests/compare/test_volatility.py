from datetime import UTC, datetime

import pytest

from certification_pipeline.compare import Layout, Volatility, layout_of, volatile_columns
from certification_pipeline.compare.volatility import may_vary
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Column, Measure, Model, Partitioning, Relation
from certification_pipeline.warehouses.base import Field

NOW = datetime(2026, 11, 30, 9, tzinfo=UTC)
RUN = "0b1c2d3e-aaaa-bbbb-cccc-0123456789ab"


def model(name, **options):
    return Model(name, name, Relation("db", "s", name), **options)


def found(sql, raw_sql="", parent="table", overlaid=()):
    mart = model("mart", parents=("stg",), raw_sql=raw_sql)
    nodes = {"mart": mart, "stg": model("stg", materialized=parent)}
    compiled = {"mart": sql, "stg": "select id, now() as loaded_at from raw"}
    project = Project("p", "duckdb", nodes, compiled=compiled)
    return volatile_columns(project, mart, "duckdb", NOW, overlaid)


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("select id, current_timestamp as a, random() as b, uuid() as c from t", "a b c"),
        ("select case when due < now() then 1 end as late, fee from t", "late"),
        ("select now() as a, a + 1 as b from t", "a b"),
        ("with c as (select *, now() as a from t) select c.a as b, id from c", "b"),
        ("with c as (select id, now() as a, now() as b from t) select * exclude (a) from c", "b"),
        ("with c as (select id, now() as a from t) select * replace (1 as a) from c", ""),
        ("with c as (select id, now() as a from t) select u.a from c join u using (id)", ""),
        ("with c (x, y) as (select id, now() from t) select c.* from c", "y"),
        ("select id, made from t union all select id, now() from u", "made"),
        ("select (select max(now())) as a, id from t where made < now()", "a"),
        ("with recursive r as (select now() as a union all select a from r) from r", "a"),
        ("not sql", ""),
    ],
)
def test_the_clock_and_chance_are_traced_to_the_output(sql, names):
    assert found(sql) == dict.fromkeys(names.split(), Volatility.EVERY_BUILD)


def test_todays_date_changes_only_daily():
    sql = "select current_date - due as age, cast(now() as date) as today from t"

    assert found(sql) == {"age": Volatility.DAILY, "today": Volatility.DAILY}


def test_values_that_dbt_renders_and_not_those_that_were_typed():
    sql = "select '{}' as started, '{}' as run, '{}' as day, '2026-11-29' as typed"
    raw_sql = sql.format(
        "{{ run_started_at }}", "{{ invocation_id }}", "{{ run_started_at.date() }}"
    )
    compiled = sql.format("2026-11-30 08:59:58.1+00:00", RUN, "2026-11-30")

    assert found(compiled, raw_sql) == {
        "started": Volatility.EVERY_BUILD,
        "run": Volatility.EVERY_BUILD,
        "day": Volatility.DAILY,
    }
    assert found(compiled, "select '{{ var('cutoff') }}', '{{ var('tenant') }}'") == {}


def test_a_parent_counts_only_if_it_is_computed_anew():
    sql = "select * from db.s.stg"

    assert found(sql) == {}
    assert list(found(sql, parent="view")) == list(found(sql, overlaid=["stg"])) == ["loaded_at"]


@pytest.mark.parametrize(
    ("sql", "varies"),
    [
        ("select a, sum(b), count(*), max(c) from t join u using (a) group by 1", False),
        ("select any_value(b) from t", True),
        ("select string_agg(b, ',') from t", True),
        ("select * from t qualify row_number() over (order by a) = 1", True),
        ("select distinct on (a) a, b from t", True),
        ("select my_function(a) from t", True),
    ],
)
def test_only_sql_that_leaves_something_open_is_worth_building_twice(sql, varies):
    assert may_vary(sql, "duckdb") == varies


def test_a_models_period_column_and_measures():
    types = {
        "id": "INT",
        "Day": "DATE",
        "paid": "TIMESTAMP",
        "fee": "INT",
        "aum": "INT",
        "n": "INT",
    }
    fields = [Field(*each) for each in types.items()]

    def layout(**options):
        options["meta"] = {"grain": ["id", "day"]} | options.get("meta", {})
        return layout_of(model("m", **options), fields, "duckdb", "UTC")

    assert layout(
        columns=(Column("FEE", meta={"additivity": "additive"}),),
        measures=(Measure("aum", has_non_additive_dimension=True), Measure("n", is_sum=False)),
    ) == Layout(("id", "day"), "Day", "UTC", ("fee",), ("aum",), ("n",))
    assert layout(partitioning=Partitioning("paid")).period == "paid"
    assert layout(partitioning=Partitioning("id")).period == "Day"
    assert layout(partitioning=Partitioning("day"), meta={"period_column": "paid"}).period == "paid"
    assert layout(meta={"grain": ["day", "paid"]}).period is None
