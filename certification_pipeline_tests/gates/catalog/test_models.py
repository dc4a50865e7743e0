import json
from dataclasses import replace
from datetime import date

import pytest

from certification_pipeline.catalogs import open_catalog
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.gates.catalog.join_history import relationships
from certification_pipeline.policy import Waiver
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.project.nodes import Column, DataTest, Exposure, Hook, Hooks
from certification_pipeline_tests.fakes.datahub import dashboard, dataset_urn, query, table, tags
from certification_pipeline_tests.gates.catalog.checking import (
    POLICY,
    TODAY,
    catalog_of,
    check_project,
    model,
    named,
    node,
    project_of,
)

RAW = table("p.d.raw", {"id": [], "fee": [], "email": ["PII"]})
STALE = RAW + table("p.d.stg", ["id", "fee"])
SECRET = Column("email", tags=("pii",))


def results(*nodes, records=STALE, policy=POLICY, **more):
    return check_project(project_of(node("raw"), *nodes, **more), catalog_of(records), policy)


def test_a_column_added_to_a_parent_can_be_used_in_the_same_change():
    found = results(
        model("stg", "select id, fee * 2 as doubled from {raw}"),
        model("fct", "select doubled from {stg}"),
    )
    assert (found["fct"].status, found["fct"].findings) == ("passed", ())


def test_dropping_a_column_that_a_child_reads_fails_the_child():
    found = results(model("stg", "select id from {raw}"), model("fct", "select fee from {stg}"))
    assert (found["stg"].status, named(found["fct"], "phantom_column")) == ("passed", ["fee"])


@pytest.mark.parametrize(
    "parent",
    [
        model("stg", "select * from `p.d.uningested`"),
        model("stg", "select (("),
        model("stg", "def model(): ...", language="python"),
        model("stg", "select id from {raw}", materialized="adds_audit_columns"),
    ],
)
def test_where_the_parents_sql_cannot_tell_the_catalog_does(parent):
    found = results(parent, model("fct", "select fee, nope from {stg}"))
    assert named(found["fct"], "phantom_column", "error") == ["nope"]


def without_catalog(*nodes, **more):
    return check_project(project_of(node("source.raw", "id"), *nodes, **more), None)


def test_with_no_catalog_a_child_fails_on_a_column_that_its_parents_sql_does_not_give():
    found = without_catalog(
        model("stg", "select id, fee as amount from p.d.raw"),
        model("mid", "select * from {stg}"),
        model("fct", "select id,\n  fee from {mid}"),
    )
    assert [(r.status, r.reason_code) for r in found.values()] == [
        ("failed", None),
        *[("skipped", "no_catalog")] * 2,
    ]
    assert [(f.rule, f.name, f.line) for f in found["fct"].findings] == [
        ("phantom_column", "fee", 2)
    ]


@pytest.mark.parametrize(
    ("parent", "more"),
    [
        ("select *, 1 as one from p.d.raw", {}),
        ("select ((", {}),
        ("select 1 as id", {"hooks": {"stg": Hooks(post=(Hook("alter table t add x int", ""),))}}),
        ("select 1 as id", {"hooks": {"stg": Hooks(post=(Hook(None, "{{ audit() }}"),))}}),
        ("select 1 as id", {"hooks": {"fct": Hooks(Hook("declare w, x int64;", ""))}}),
        ("select id from {first}", {"queried": frozenset({"stg"})}),
    ],
)
def test_with_no_catalog_what_cannot_be_proved_is_no_finding(parent, more):
    nodes = model("first", "select 1 as id, 2 as x"), model("stg", parent)
    found = without_catalog(*nodes, model("fct", "select x from {stg}"), **more)
    assert {(result.status, result.findings) for result in found.values()} == {("skipped", ())}


def test_the_incremental_branch_is_read_and_this_has_the_models_columns():
    shared = "select id, fee as amount, nope\nfrom p.d.raw\n"
    branch = "where fea > (select max(amount) from p.d.fct)\n"
    branch += "and id > (select max(t.fee) from p.d.fct t)\n"
    fct = model("fct", f"{shared}{{% if is_incremental() %}}\n{branch}{{% endif %}}")
    project = replace(
        project_of(fct), compiled={"fct": shared}, incremental={"fct": f"{shared}\n{branch}"}
    )
    found = check_project(project, catalog_of(RAW))["fct"].findings
    assert [(f.name, f.line) for f in found] == [("nope", 1), ("fea", 4), ("fee", 5)]


def test_a_seed_has_the_columns_of_its_file(tmp_path):
    (tmp_path / "stg.csv").write_text("\ufeffid,added\r\n1,2\r\n")
    seed = replace(node("stg", path="stg.csv"), unique_id="seed.stg")
    child = model("fct", "select id, added, fee from {stg}", parents=("seed.stg",))
    assert named(results(seed, child, root=tmp_path)["fct"], "phantom_column") == ["fee"]


def test_only_a_typed_name_can_be_a_near_miss():
    found = results(
        node("raws"), model("a", "select 1 from {raws}"), model("b", "select 1 from d.rawz")
    )
    assert named(found["a"], "phantom_table", "unknown") == ["p.d.raws"]
    assert named(found["b"], "phantom_table", "error") == ["p.d.rawz"]


def test_lines_point_into_the_jinja_source():
    source = "{{ config(\n  a=1\n) }}\n{# why #}\nselect\n  id,\n  fea\nfrom {{ ref('raw') }}"
    project = project_of(node("raw"), model("fct", source, parents=("raw",)))
    project = replace(project, compiled={"fct": "select\n  id,\n  fea\nfrom p.d.raw"})
    [finding] = check_project(project, catalog_of(RAW))["fct"].findings
    assert finding.location == "models/fct.sql:7"


def test_pii_is_followed_through_every_model_and_shows_its_path():
    found = results(
        model("stg", "select id, lower(email) as email from {raw}", SECRET),
        model("mid", "select id, email as handle from {stg}"),
        model("fct", "select concat(handle, '!') as note from {mid}"),
    )
    assert named(found["stg"], "pii_propagation") == []
    [leak] = found["fct"].findings
    assert leak.evidence == ("raw.email → stg.email → mid.handle → fct.note",)


def test_an_ephemeral_parent_keeps_its_marks_and_its_deprecation():
    parent = model(
        "mid",
        "select fee as email from {raw}",
        SECRET,
        materialized="ephemeral",
        deprecation_date=date(2026, 1, 1),
    )
    inlined = "with __dbt__cte__mid as (select fee as email from p.d.raw)"
    child = model("fct", f"{inlined} select email as note from __dbt__cte__mid", parents=("mid",))
    found = results(parent, child)["fct"].findings
    assert sorted((f.rule, f.name) for f in found) == [
        ("deprecated_source", "mid"),
        ("pii_propagation", "note"),
    ]


def test_dbts_deprecation_names_the_latest_version():
    old = model(
        "stg", "select 1", deprecation_date=date(2027, 1, 1), version="1", latest_version="2"
    )
    [finding] = results(old, model("fct", "select 1 from {stg}"))["fct"].findings
    assert finding.message == (
        "stg.v1 will be deprecated in dbt on 2027-01-01. Its replacement is stg.v2."
    )


@pytest.mark.parametrize(("field", "warnings"), [("id", 0), ("fee", 1)])
def test_a_relationships_test_vets_a_join_through_renames(field, warnings):
    test = DataTest(
        "t", generic="relationships", column="key", arguments={"field": field}, parents=("raw",)
    )
    found = results(
        node("bills"),
        model("stg", "select payer as key from {bills}", tests=(test,)),
        model("fct", "select fee from {stg} join {raw} on key = id"),
        records=RAW + table("p.d.bills", ["payer"]) + query("select 1", [dataset_urn("p.d.raw")]),
    )
    assert len(named(found["fct"], "unvetted_join")) == warnings


def test_blast_radius_names_each_consumer_once_with_its_owner():
    found = results(
        model("stg", "select id from {raw}"),
        model("fct", "select id from {stg}", meta={"owner": "billing"}),
        records=STALE
        + table("p.d.fct", reads=[dataset_urn("p.d.stg")])
        + dashboard("Fees", [dataset_urn("p.d.fct")], owner="cfo"),
        exposures=(Exposure("e", "close", owner="audit", parents=("fct",)),),
    )
    [finding] = found["stg"].findings
    assert finding.message == "Downstream of stg: 1 exposure, 1 dashboard, 1 dataset."
    assert finding.evidence == (
        "exposure close (audit)",
        "dashboard Fees (cfo)",
        "dataset p.d.fct (billing)",
    )


def test_dbts_catalog_lists_the_rules_that_it_cannot_serve(tmp_path):
    where = {"database": "p", "schema": "d", "name": "raw"}
    listed = {"metadata": where, "columns": {"id": {"name": "id", "type": "INT64"}}}
    (path := tmp_path / "catalog.json").write_text(json.dumps({"nodes": {"raw": listed}}))
    project = project_of(node("raw"), model("fct", "select id, fee from {raw}"))
    result = check_project(project, open_catalog(str(path), "bigquery", POLICY.datahub))["fct"]
    assert named(result, "phantom_column") == ["fee"]
    assert set(result.rules_not_run) == {
        "deprecated_source",
        "pii_propagation",
        "unvetted_join",
        "blast_radius",
    }


def test_unread_sql_is_inconclusive_unless_waived_and_rules_can_be_off():
    broken, wrong = model("a", "select (("), model("b", "select nope from {raw}")
    assert [r.status for r in results(broken, wrong).values()] == ["inconclusive", "failed"]
    waiver = Waiver(model="a", rule="unparsed_sql", reason="r", approver="x", expires=TODAY)
    policy = POLICY.model_copy(update={"waivers": (waiver,), "rules": {"phantom_column": "off"}})
    found = results(broken, wrong, policy=policy)
    assert [result.status for result in found.values()] == ["passed", "passed"]
    assert found["b"].rules_off == ("phantom_column",)


def masked(*nodes, catalog=None):
    return PiiTracer(project_of(*nodes), POLICY, catalog).columns(nodes[-1])


def test_masking_follows_dbts_own_marks_with_no_catalog():
    raw = node("raw", SECRET, Column("iban", policy_tags=("taxonomies/1/policyTags/2",)))
    stg = model("stg", "select * from {raw}")
    fct = model("fct", "select id, upper(email) as Handle, iban as b, count(email) as n from {stg}")
    assert masked(raw, stg, fct) == {"handle", "b"}


def test_masking_follows_the_catalogs_marks():
    fct = model("fct", "select id, email as handle from {raw}")
    assert masked(node("raw"), fct, catalog=catalog_of(RAW)) == {"handle"}


@pytest.mark.parametrize(
    ("label", "records"),
    [
        ({"tags": ("pii",)}, None),
        ({"meta": {"contains_pii": True}}, None),
        ({}, table("p.d.raw", ["id", "email"], globalTags=tags("PII"))),
    ],
)
def test_a_tables_label_covers_its_columns_and_what_is_made_of_them(label, records):
    fct = model("fct", "select lower(email) as handle, count(*) as n from {raw}")
    catalog = records and catalog_of(records)
    assert masked(node("raw", **label), fct, catalog=catalog) == {"handle"}


def test_a_models_own_label_covers_its_columns_and_an_owners_name_is_no_label():
    assert masked(model("fct", "select 1 as email, 2 as n", tags=("pii",))) == {"email", "n"}
    assert masked(model("fct", "select 1 as email", meta={"owner": "pii-team"})) == set()


def test_a_table_that_is_marked_as_pii_may_hold_it():
    marked = model("fct", "select email from {raw}", tags=("pii",))
    assert results(marked)["fct"].findings == ()


@pytest.mark.parametrize("name", ["No. of client", "e.mail", 'the "email"'])
def test_any_legal_name_keeps_its_mark(name):
    quoted = '"' + name.replace('"', '""') + '"'
    raw = node("raw", Column(name, tags=("pii",)))
    fct = model("fct", f'select {quoted}, {quoted} as "a.b", id from p.d.raw', parents=("raw",))
    project = replace(project_of(raw, fct), adapter="duckdb")
    assert PiiTracer(project, POLICY, None).columns(fct) == {name.lower(), "a.b"}


def test_masking_assumes_the_worst_of_what_it_cannot_read():
    raw, python = node("raw", SECRET), model("stg", "", language="python", parents=("raw",))
    assert masked(raw, python, model("fct", "select id, 1 as n from {stg}")) == {"id"}
    with pytest.raises(Inconclusive, match="PII may be in any column"):
        masked(raw, python, model("fct", "select * from {stg}"))


def test_a_sources_relationships_test_is_read_from_the_manifest(tmp_path):
    def entry(key, kind, **more):
        about = {"package_name": "p", "original_file_path": "a.yml", "config": {}}
        return {
            "unique_id": key,
            "name": key.split(".")[-1],
            "resource_type": kind,
            **about,
            **more,
        }

    ends = ["source.p.s.payers", "source.p.s.bills"]
    arguments = {"field": "id", "model": "{{ get_where_subquery(source('s', 'bills')) }}"}
    test = entry(
        "test.p.t",
        "test",
        file_key_name="sources.s",
        test_metadata={"name": "relationships", "kwargs": arguments},
        depends_on={"nodes": ends},
    )
    manifest = {
        "metadata": {"dbt_schema_version": "dbt/manifest/v12.json", "project_name": "p"},
        "nodes": {"test.p.t": test},
        "sources": {key: entry(key, "source") for key in ends},
    }
    (path := tmp_path / "manifest.json").write_text(json.dumps(manifest))
    [(child, parent, _)] = relationships(load_manifest(path), ends)
    assert (child.name, parent.name) == ("bills", "payers")
