"""`summed_across_time`."""

# ruff: noqa: E501

import pytest

from certification_pipeline.project.nodes import Column
from certification_pipeline_tests.gates.catalog.checking import model
from certification_pipeline_tests.gates.static.judging import findings


def balances(name="bal", **more):
    columns = [
        Column("d", data_type="date"),
        Column("balance", meta={"additivity": "semi_additive"}),
        Column("rate", meta={"additivity": "non_additive"}),
        Column("fee", meta={"additivity": "additive"}),
    ]
    return model(name, "select 1", *columns, meta={"grain": ["account", "d"]}, **more)


def summed(sql, adapter="duckdb", parent=None):
    parent = parent or balances()
    fct = model("fct", sql.replace("from bal", f"from p.d.{parent.name}"), parents=(parent.name,))
    return [
        finding.name for finding in findings("summed_across_time", parent, fct, adapter=adapter)
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "select sum(balance) as x, sum(fee) as y from bal",
        "select account, date_trunc('month', d) as m, sum(balance) as x from bal group by 1, 2",
        "select date_trunc('month', d)::date as month_end, round(sum(balance), 2) as x from bal group by month_end",
        "select strftime(d, '%Y-%m') as m, sum(b.balance) as x from bal as b group by all",
        "select year(d), extract(month from d), sum(coalesce(balance, 0)) as x from bal group by 1, 2",
        "with a as (select * from bal), b as (select account, balance::double as v from a), c as (select account, sum(v) as x from b group by 1) select * from c",
        "with a as (select d, sum(balance) as v from bal group by d) select sum(v) as x from a",
        "select sum(balance) as x from bal where d between '2026-11-01' and '2026-11-30' and status = 'open'",
        "select sum(balance) as x from bal where d >= current_date - 30",
        "select sum(balance) as x from bal where date_trunc('month', d) = '2026-11-01'",
        "select c.segment, sum(balance) as x from bal join (select account, upper(s) as segment from t) c using (account) group by 1 having count(*) > 1",
        "select sum(balance) over (partition by account order by d) as x from bal",
        "select 0 as x union all select sum(balance) from bal",
        "select d, sum(rate) as x from bal where d = '2026-11-30' group by d",
    ],
)  # fmt: skip
def test_a_sum_that_means_nothing(sql):
    assert summed(sql) == ["x"]


@pytest.mark.parametrize(
    "sql",
    [
        "select d, sum(balance) as x from bal group by d",
        "select cast(d as date) as as_at, sum(balance) as x from bal group by 1",
        "select date_trunc('day', d) as k, sum(balance) as x from bal group by k",
        "select strftime(d, '%Y%m%d') as k, sum(balance) as x from bal group by all",
        "select year(d), month(d), day(d), sum(balance) as x from bal group by 1, 2, 3",
        "select account, d, sum(rate) as x from bal group by account, d",
        "select sum(balance) / count(distinct d) as x, avg(rate) as y, max(balance) as z from bal",
        "with a as (select sum(balance) as v, count(*) as n from bal) select v / n as x from a",
        "select sum(balance * rate) as x, sum(case when d = last_day(d) then balance end) as y from bal",
        "select sum(balance) filter (where d = last_day(d)) as x from bal",
        "select sum(balance) as x from bal where d = '2026-11-30'",
        "select sum(balance) as x from bal where d >= '2026-11-30' and d < '2026-12-01'",
        "select sum(balance) as x from bal where d >= current_date",
        "select sum(balance) as x from bal where d >= (select max(d) from bal)",
        "select month(d), sum(balance) as x from bal where d = last_day(d) group by 1",
        "select month(d), sum(balance) as x from bal where is_month_end group by 1",
        "select m.month, sum(balance) as x from bal b join month_ends m on m.k = b.d group by 1",
        "with a as (select *, row_number() over (partition by account order by d desc) as n from bal) select sum(balance) as x from a where n = 1",
        "with a as (select * from bal qualify d = max(d) over ()) select sum(balance) as x from a",
        "with a as (select account, max_by(balance, d) as balance from bal group by 1) select sum(balance) as x from a",
        "with a as (select * replace (fee as balance) from bal) select sum(balance) as x from a",
        "select sum(balance) over (partition by d) as x from bal",
        "select sum(o.balance) as x from bal join other as o using (account)",
    ],
)  # fmt: skip
def test_a_sum_that_is_sound_or_cannot_be_told(sql):
    assert summed(sql) == []


def test_a_monthly_parent_has_one_date_in_a_month():
    sql = "select date_trunc(d, {}) as k, sum(balance) as x from bal group by k"
    monthly = balances("bal_monthly")
    assert summed(sql.format("month"), "bigquery", monthly) == []
    assert summed(sql.format("year"), "bigquery", monthly) == ["x"]
