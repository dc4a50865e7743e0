"""A server, a metadata file and a snapshot of the server give the same answers."""

import json
import os
from datetime import UTC, datetime

import pytest

from certification_pipeline.catalogs import open_catalog
from certification_pipeline.catalogs.datahub.connection import Connection
from certification_pipeline.catalogs.datahub.server import ServerStore
from certification_pipeline.catalogs.datahub.snapshot import snapshot
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline_tests.fakes.datahub import (
    DataHub,
    dashboard,
    dataset_urn,
    query,
    record,
    table,
    tags,
)
from certification_pipeline_tests.fakes.datahub.records import STAMP
from certification_pipeline_tests.support import PUBLIC_DATA, gunzip, needs_public_data, write

FEES = ("p", "d", "fees")
FEES_URN, DBT_URN = dataset_urn("p.d.fees"), dataset_urn("p.d.fees", "dbt")


@pytest.fixture(params=["server", "file", "snapshot"])
def opened(request, tmp_path):
    with DataHub(page_size=3) as hub:

        def open_with(records, platform="bigquery", **policy):
            hub.add(records)
            if request.param == "snapshot":
                records = snapshot(ServerStore(Connection(hub.url)), (), True, datetime.now(UTC))
            path = tmp_path / "metadata.json"
            path.write_text(json.dumps(records))
            source = hub.url if request.param == "server" else str(path)
            return open_catalog(source, platform, DataHubPolicy(**policy))

        yield open_with


def columns(dataset):
    return {".".join(field.path): field.labels for field in dataset.fields}


def test_labels_are_the_union_of_every_place_on_both_siblings(opened):
    edited = {"editableSchemaFieldInfo": [{"fieldPath": "b", "globalTags": tags("Edited")}]}
    catalog = opened(
        table(
            "p.d.fees",
            {"a": ["Ingested"], "b": [], "c": [], "d": []},
            editableSchemaMetadata=edited,
        )
        + record(f"urn:li:schemaField:({FEES_URN},c)", globalTags=tags("3f2a"))
        + record("urn:li:tag:3f2a", tagProperties={"name": "PII"})
        + table("p.d.fees", {"d": ["dbt:pii"]}, "dbt")
    )
    assert columns(catalog.datasets([FEES])[FEES]) == {
        "a": ("Ingested",),
        "b": ("Edited",),
        "c": ("3f2a", "PII"),
        "d": ("dbt:pii",),
    }


def test_the_sibling_with_a_schema_is_preferred(opened):
    catalog = opened(table("p.d.fees", ()) + table("p.d.fees", ["fee"], "dbt"))
    found = catalog.datasets([FEES])[FEES]
    assert (found.urns, list(columns(found))) == ((DBT_URN, FEES_URN), ["fee"])


def test_case_shards_and_soft_deletion(opened):
    catalog = opened(
        table("p.d.lower")
        + table("p.d.MixedCase")
        + table("p.d.events_yyyymmdd")
        + table("p.d.gone", status={"removed": True})
    )
    asked = ["LOWER", "mixedcase", "events_20240101", "events_*", "gone", "absent"]
    found = catalog.datasets([("p", "d", name) for name in asked])
    assert {name[-1]: dataset.name[-1] for name, dataset in found.items()} == {
        "LOWER": "lower",
        "mixedcase": "MixedCase",
        "events_20240101": "events_yyyymmdd",
        "events_*": "events_yyyymmdd",
    }


def test_env_and_platform_instance_pick_the_table(opened):
    records = table("eu.p.d.fees", ["eu"], env="DEV") + table("us.p.d.fees", ["us"], env="DEV")
    catalog = opened(records + table("p.d.fees"), env="dev", platform_instance="us")
    assert list(columns(catalog.datasets([FEES])[FEES])) == ["us"]


def test_a_wrong_env_is_blamed_and_not_the_sql(opened):
    with pytest.raises(Inconclusive, match=r"no bigquery table in PROD.*DEV"):
        opened(table("p.d.fees", env="DEV")).datasets([FEES])


def test_lineage_and_history_are_paged_to_the_end(opened):
    children = [r for n in range(7) for r in table(f"p.d.c{n}", reads=[FEES_URN], owner="ops")]
    history = [r for n in range(205) for r in query(f"select c{n} from p.d.fees", [FEES_URN])]
    catalog = opened(
        table("p.d.fees", reads=[DBT_URN])
        + table("p.d.fees", platform="dbt")
        + children
        + dashboard("Revenue", [dataset_urn("p.d.c6")], owner="cfo")
        + history
    )
    fees = catalog.datasets([FEES])[FEES]
    assert {(c.name, *c.owners) for c in catalog.consumers([fees])[FEES_URN]} == {
        ("Revenue", "cfo"),
        *((f"p.d.c{n}", "ops") for n in range(7)),
    }
    assert len(catalog.queries([fees])[FEES_URN]) == 205


@pytest.mark.parametrize("written", ["crews", "Crews", "CREWS"])
@pytest.mark.parametrize("twin", ["dbt", "duckdb"])
def test_a_twin_in_another_case_with_fewer_columns_hides_none(opened, twin, written):
    records = table("p.d.Crews", ["id", "name"], "duckdb") + table("p.d.crews", ["id"], twin)
    [found] = opened(records, "duckdb").datasets([("p", "d", written)]).values()
    assert set(columns(found)) == {"id", "name"}


def test_on_bigquery_the_table_that_is_spelled_as_written_is_meant(opened):
    catalog = opened(table("p.d.Crews", ["name"]) + table("p.d.crews", ["id"]))
    found = catalog.datasets([("p", "d", name) for name in ("Crews", "crews", "CREWS")])
    assert [set(columns(each)) for each in found.values()] == [{"name"}, {"id"}, {"id", "name"}]


def test_a_table_has_its_own_tags_and_terms(opened):
    terms = {"terms": [{"urn": "urn:li:glossaryTerm:7c"}], "auditStamp": STAMP}
    catalog = opened(
        table("p.d.fees", glossaryTerms=terms)
        + table("p.d.fees", platform="dbt", globalTags=tags("dbt:finance"))
        + record(
            "urn:li:glossaryTerm:7c",
            glossaryTermInfo={"name": "PII", "definition": "", "termSource": "INTERNAL"},
        )
    )
    assert catalog.datasets([FEES])[FEES].labels == ("7c", "PII", "dbt:finance")


@pytest.mark.parametrize("folder", ["Finance%20Models", "team #1", "why?"])
def test_a_files_path_is_no_url(tmp_path, folder):
    write(tmp_path, {f"{folder}/catalog.json": json.dumps(table("p.d.fees"))})
    catalog = open_catalog(str(tmp_path / folder / "catalog.json"), "bigquery", DataHubPolicy())
    assert list(catalog.datasets([FEES])) == [FEES]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not JSON"),
        ('{"nodes": {}, "macros": {}}', "neither a DataHub metadata file"),
        ('[{"entityUrn": "urn:li:tag:a"}]', "malformed at record 1: it lacks 'changeType'"),
        ('{"nodes": {"a": {}}}', "malformed"),
    ],
)
def test_a_file_that_is_no_catalog(tmp_path, content, message):
    (path := tmp_path / "catalog.json").write_text(content)
    with pytest.raises(InputError, match=message):
        open_catalog(str(path), "bigquery", DataHubPolicy())


@needs_public_data
@pytest.mark.parametrize(
    ("file", "platform", "schema"),
    [
        ("demo_data", "bigquery", ("bigquery-public-data", "covid19_ecdc")),
        ("snowflake_golden", "snowflake", ("test_db", "test_schema")),
        ("showcase-ecommerce", "snowflake", ("order_entry_db", "order_entry")),
    ],
)
def test_real_metadata_files(tmp_path, file, platform, schema):
    path = gunzip(PUBLIC_DATA / "datahub-metadata" / f"{file}.json.gz", tmp_path)
    catalog = open_catalog(str(path), platform, DataHubPolicy())
    names = [dataset.name for dataset in catalog.tables_in([schema])[schema]]
    found = catalog.datasets(names)
    assert names and list(found) == names
    assert any(dataset.fields for dataset in found.values())


@pytest.mark.live
@pytest.mark.skipif("LIVE_DATAHUB_URL" not in os.environ, reason="LIVE_DATAHUB_URL is not set")
def test_a_real_server_answers_every_question(monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", os.environ.get("LIVE_DATAHUB_TOKEN", ""))
    platform, _, dotted = os.environ["LIVE_DATAHUB_TABLE"].partition(":")
    name = tuple(dotted.split("."))
    absent = (*name[:-1], "no_such_table_anywhere")
    catalog = open_catalog(os.environ["LIVE_DATAHUB_URL"], platform, DataHubPolicy())
    found = catalog.datasets([name, absent])
    assert list(found) == [name] and found[name].fields
    [neighbours] = catalog.tables_in([name[:-1]]).values()
    assert any(found[name].urn in neighbour.urns for neighbour in neighbours)
    assert list(catalog.consumers(found.values())) == [found[name].urn]
    assert list(catalog.queries(found.values())) == [found[name].urn]
