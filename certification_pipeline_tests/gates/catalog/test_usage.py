"""PII, joins, deprecation, near misses and blast radius, on plain SQL."""

# ruff: noqa: E501

import pytest

from certification_pipeline.gates.catalog.labels import labels_of, marks_pii
from certification_pipeline.gates.catalog.spelling import is_near_miss
from certification_pipeline.project.nodes import Column
from certification_pipeline_tests.fakes.datahub import dataset_urn, table
from certification_pipeline_tests.gates.catalog.checking import catalog_of, check, named


@pytest.mark.parametrize(
    ("query", "leaks"),
    [
        ("select sha256(email) as a, segment as b from customers", ["a"]),
        ("select max(email) over (order by 1) as a, rank() over (order by email) as b from customers", ["a"]),
        ("select if(email like '%x', 1, 0) as a, email is null as b from customers", []),
        ("select case when true then email end as a from customers", ["a"]),
        ("select countif(email > '') as a, max_by(segment, email) as b from customers", []),
        ("select string_agg(segment order by email) as a from customers", []),
        ("select segment as a from customers join invoices on email = status where phone > ''", []),
        ("select segment as a from customers union all select email from customers", ["a"]),
        ("select segment as a from customers except distinct select email from customers", []),
        ("select (select max(email) from customers) as a, exists (select email from customers) as b", ["a"]),
        ("select struct(email as e, segment as s) as a from customers", ["a.e"]),
        ("select p.s as a from (select struct(email as e, segment as s) as p from customers)", []),
        ("select to_json_string(c) as a from customers as c", ["a"]),
        ("select * replace (email as a) from (select segment as a, email from customers)", ["a", "email"]),
        ("select e as a from customers, unnest([email]) as e", ["a"]),
        ("select v as a, k as b from customers unpivot (v for k in (segment, email))", ["a"]),
        ("select x from (select email, segment from customers) pivot (max(email) for segment in ('x'))", ["x"]),
        (
            "with recursive r as (select '' as a, '' as b, email as c from customers "
            "union all select b, c, c from r) select a from r",
            ["a"],
        ),
    ],
)  # fmt: skip
def test_pii_flows_with_the_value_only(query, leaks):
    assert named(check(f"create table made as {query}"), "pii_propagation") == leaks
    assert named(check(query), "pii_propagation") == []


@pytest.mark.parametrize(
    ("sql", "leaks"),
    [
        ("insert {out} (note, email) select email, email from customers", ["note"]),
        ("insert {out} select 1, email, '', 0, email from customers", ["display_name"]),
        ("update {out} set note = c.email from customers as c where true", ["note"]),
        ("merge {out} using customers c on false when matched then update set note = phone", ["note"]),
        ("merge {out} using customers on false when not matched then insert (note) values (email)", ["note"]),
        ("declare v string; set v = (select max(email) from customers); insert {out} (note) values (v)", ["note"]),
        (
            "create temp table x (a string); insert x select email from customers; "
            "insert {out} (note) select a from x",
            ["note"],
        ),
    ],
)  # fmt: skip
def test_pii_in_statements_that_write(sql, leaks):
    assert named(check(sql.format(out="reporting.customer_directory")), "pii_propagation") == leaks


@pytest.mark.parametrize(
    ("column", "is_pii"),
    [
        (Column("a", tags=("dbt:pii",)), True),
        (Column("a", tags=("ContainsPII",)), True),
        (Column("a", tags=("Pii.Email",)), True),
        (Column("a", tags=("Non-PII", "okapii", "Sales")), False),
        (Column("a", meta={"contains_pii": True}), True),
        (Column("a", meta={"privacy": {"class": ["pii"]}}), True),
        (
            Column("a", meta={"pii": False, "is_pii": "no", "note": "we checked this for PII"}),
            False,
        ),
        (Column("a", policy_tags=("taxonomies/1/policyTags/77",)), True),
        (Column("a", policy_tags=("taxonomies/1/policyTags/778",)), False),
    ],
)
def test_what_marks_pii(column, is_pii):
    assert any(marks_pii(label, ("PII", "policyTags/77")) for label in labels_of(column)) is is_pii


@pytest.mark.parametrize(
    ("sql", "unvetted"),
    [
        ("with c as (select customer_id as k from customers) select 1 from invoices join c on customer_id = k", []),
        ("with c as (select customer_id as k from customers) select 1 from invoices join c on invoice_id = k", ["invoices.invoice_id = customers.customer_id"]),
        ("select 1 from invoices i, customers c where i.status = c.segment", ["invoices.status = customers.segment"]),
        ("select 1 from invoices i join customers c using (customer_id) where i.status = c.segment", []),
        ("select 1 from invoices i join customers c on i.status = i.currency", []),
        ("select 1 from invoices a join invoices b using (status)", []),
        ("select 1 from invoices i join customers c on i.invoice_id + 1 = c.customer_id", []),
    ],
)  # fmt: skip
def test_joins_are_compared_by_source_column(sql, unvetted):
    assert named(check(sql), "unvetted_join") == unvetted


def test_with_no_history_the_join_rule_says_that_it_did_not_run():
    result = check("select 1 from budgets join legacy_rates on quarter = currency")
    assert named(result, "unvetted_join") == []
    assert list(result.rules_not_run) == ["unvetted_join"]


def test_a_join_that_is_skipped_beside_one_that_is_judged_is_named():
    result = check(
        "select 1 from invoices join customers using (customer_id);"
        "select 1 from budgets join legacy_rates on quarter = currency"
    )
    assert "budgets.quarter = legacy_rates.currency" in result.rules_not_run["unvetted_join"]


def test_a_deprecation_gives_its_note_and_replacement():
    gone = {"deprecated": True, "note": "Stale.", "replacement": dataset_urn("p.d.new")}
    catalog = catalog_of(table("p.d.old", deprecation=gone))
    [finding] = check("select 1;\nselect id from p.d.old", catalog).findings
    assert (finding.line, finding.urn) == (2, dataset_urn("p.d.old"))
    assert finding.message == "old is deprecated: Stale. Its replacement is p.d.new."
    assert check("drop table p.d.old", catalog).findings == ()


@pytest.mark.parametrize(
    ("typed", "real", "is_near"),
    [
        ("invoice", "invoices", True),
        ("invocies", "invoices", True),
        ("INVOICEZ", "invoices", True),
        ("invoic", "invoices", False),
        ("fees_v2", "fees_v1", False),
        ("fees_v10", "fees_v1", False),
        ("fees_2021", "fees_2012", False),
        ("fees_us", "fees_uk", False),
        ("fess_v1", "fees_v1", True),
    ],
)
def test_near_misses(typed, real, is_near):
    assert is_near_miss(typed, real) is is_near


def test_a_wrong_name_comes_with_the_nearest_and_its_proof():
    sql = "with a as (select * from payments)\nselect amuont,\n  legal_nam from a, customers"
    found = [(f.name, f.line, f.suggestion, f.urn) for f in check(sql).findings]
    assert found == [
        ("amuont", 2, "amount", dataset_urn("acme-prod.finance.payments")),
        ("legal_nam", 3, "legal_name", dataset_urn("acme-prod.finance.customers")),
    ]


def test_a_table_with_no_schema_convicts_nothing():
    result = check("select anything from p.d.bare", catalog_of(table("p.d.bare", ())))
    assert (result.status, named(result, "phantom_column", "unknown")) == ("passed", ["bare"])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("billing_evnts_*", "billing_events_*"),
        ("biling_events_20260101", "billing_events_20260101"),
        ("billing_event*", None),
    ],
)
def test_a_near_miss_of_a_sharded_table(typed, meant):
    [finding] = check(f"select 1 from `events.{typed}`").findings
    assert (finding.severity, finding.suggestion) == ("error" if meant else "unknown", meant)


def test_a_struct_of_which_the_catalog_lists_only_the_fields():
    catalog = catalog_of(table("p.d.t", {"home.city": [], "home.street": ["PII"]}))
    result = check("create view v as select home.city, home.street, home.zip from p.d.t", catalog)
    assert (named(result, "phantom_column"), named(result, "pii_propagation")) == (
        ["zip"],
        ["street"],
    )
