"""The same commands on BigQuery, where the table demands a filter, and on PostgreSQL."""

import json

from certification_pipeline_tests.close.books import FEES, FEES_SQL, FILES, NEXT, POLICY, Books
from certification_pipeline_tests.fakes.bigquery import FakeBigQuery
from certification_pipeline_tests.warehouses import sites
from certification_pipeline_tests.warehouses.conftest import postgres  # noqa: F401

PARTITIONED = "{{ config(partition_by={'field': 'day'}, require_partition_filter=true) }}\n"
ONE_CENT = f"update main.fct_fees set fee_usd = 2.01 where fee_usd = 2 and day = '{NEXT}-02'"


def profile(output):
    return {"profiles.yml": json.dumps({"books": {"target": "prod", "outputs": {"prod": output}}})}


def close_and_then_restate(books, execute):
    books.run()
    fees = books.models("close", NEXT, "fct_fees", key="ann")[FEES]
    assert (fees["rows"], float(fees["totals"]["fee_usd"])) == (4, 16)

    execute(ONE_CENT)
    books.commit("dbt_project.yml", "0.02", "0.03")
    changed, restated = books.run(exit_code=1)["gate"]["findings"]
    assert (changed["rule"], restated["rule"]) == ("closed_period_changed", "restatement")
    assert "other values in `fee_usd`" in changed["message"]


def test_on_bigquery(tmp_path):
    with FakeBigQuery() as server:
        books = Books(tmp_path / "project", tmp_path, server.environment)
        files = {
            FEES_SQL: PARTITIONED + FILES[FEES_SQL],
            POLICY: FILES[POLICY] + "  sandbox: {max_stale_partitions: 99}\n",
        }
        books.start(files | profile(server.profile(dataset="main")))

        def execute(sql):
            books.execute(sql)
            server.copy_from(books.folder / "prod.duckdb")
            table = server.storage.tables["acme-prod.main.fct_fees"]
            table.partition_by, table.require_partition_filter = "day", True

        execute("select 1")
        close_and_then_restate(books, execute)

        books.commit(POLICY, "signers: signers", "signers: signers, max_bytes_billed: 1")
        over = books.models("verify", exit_code=3)[FEES]
        assert over["state"] == "inconclusive" and "close.max_bytes_billed" in over["reason"]


def test_on_postgresql(tmp_path, postgres):  # noqa: F811
    site, books = sites.Postgres(postgres), Books(tmp_path / "project", tmp_path)
    books.start(profile(site.output | {"schema": "main"}))
    books.execute("alter table fct_fees alter loaded_at type timestamp")
    site.copy_from(books.folder / "prod.duckdb")
    close_and_then_restate(books, site.execute)
