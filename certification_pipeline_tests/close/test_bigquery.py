"""The same commands on BigQuery, where a table may demand a filter and every statement costs."""

import json

from certification_pipeline_tests.close.books import (
    FEES,
    FEES_SQL,
    FILES,
    NEXT,
    POLICY,
    Books,
)
from certification_pipeline_tests.fakes.bigquery import FakeBigQuery

PARTITIONED = "{{ config(partition_by={'field': 'day'}, require_partition_filter=true) }}\n"


def test_from_the_close_to_a_restatement(tmp_path):
    with FakeBigQuery() as server:
        outputs = {"prod": server.profile(dataset="main")}
        books = Books(tmp_path / "project", tmp_path, server.environment)
        books.start(
            {
                "profiles.yml": json.dumps({"books": {"target": "prod", "outputs": outputs}}),
                FEES_SQL: PARTITIONED + FILES[FEES_SQL],
                POLICY: FILES[POLICY] + "  sandbox: {max_stale_partitions: 99}\n",
            }
        )

        def publish():
            server.copy_from(books.folder / "prod.duckdb")
            table = server.storage.tables["acme-prod.main.fct_fees"]
            table.partition_by, table.require_partition_filter = "day", True

        publish()
        books.run()
        fees = books.models("close", NEXT, "fct_fees", key="ann")[FEES]
        assert (fees["rows"], float(fees["totals"]["fee_usd"])) == (4, 16)

        books.execute(f"update fct_fees set fee_usd = 2.01 where fee_usd = 2 and day = '{NEXT}-02'")
        publish()
        books.commit("dbt_project.yml", "0.02", "0.03")
        findings = books.run(exit_code=1)["gate"]["findings"]
        assert [(f["rule"], f["name"]) for f in findings] == [
            ("closed_period_changed", NEXT),
            ("restatement", NEXT),
        ]

        books.commit(POLICY, "signers: signers", "signers: signers, max_bytes_billed: 1")
        over = books.models("verify", exit_code=3)[FEES]
        assert over["state"] == "inconclusive" and "close.max_bytes_billed" in over["reason"]
