from decimal import Decimal

import pytest

from certification_pipeline.project.nodes import Column, Relation
from certification_pipeline.warehouses.base import Field, Probe, QueryError
from certification_pipeline.warehouses.bigquery import planning, script
from certification_pipeline_tests.warehouses.bigquery.tools import (
    BODY,
    CANDIDATE,
    FEES,
    PASSES,
    PLAN,
    candidate,
    inconclusive,
    plan_of,
    rows_where,
    run,
    session,
)

COUNT_UP = "WITH RECURSIVE up AS (SELECT 1 AS id UNION ALL SELECT id + 1 FROM up WHERE id < 4)"


def faults_of(opened, table):
    return opened.faults(table, opened.describe(table))


def billed_statements(server):
    return [child for job in server.jobs for child in job.children if child.billed]


def test_one_job_answers_samples_only_what_fails_and_leaves_no_table(server):
    fails = rows_where("id > 12")
    answers = run(server, plan_of(BODY, (PASSES, fails)))
    assert (answers[PASSES].row, answers[PASSES].sample) == ({"n": 0, "flagged": False}, [])
    assert answers[fails].row == {"n": 8, "flagged": True}
    assert answers[fails].sample == [{"id": n, "fee": Decimal(n) / 4} for n in range(13, 18)]
    [job] = server.jobs
    assert job.temp_tables_left == []
    assert len(billed_statements(server)) == 3


def test_an_invalid_test_is_found_for_free_and_the_rest_stay_one_batch(server):
    valid = [rows_where(f"id = -{n}") for n in range(6)]
    invalid = rows_where("fe > 0")
    answers = run(server, plan_of(BODY, (*valid[:2], invalid, *valid[2:])))
    assert "Unrecognized name: fe" in str(answers[invalid])
    assert not answers[invalid].saw_data
    assert [answers[probe].row["n"] for probe in valid] == [0] * 6
    assert len(billed_statements(server)) == 2


def test_a_test_that_breaks_on_the_data_breaks_no_other(server):
    breaks, fails = (
        rows_where("CAST(CONCAT('x', CAST(id AS STRING)) AS INT64) > 0"),
        rows_where("id = 3"),
    )
    answers = run(server, plan_of(BODY, (PASSES, breaks, fails)))
    assert isinstance(answers[breaks], QueryError)
    assert answers[breaks].saw_data
    assert answers[PASSES].row["n"] == 0
    assert [row["id"] for row in answers[fails].sample] == [3]


def test_a_batch_too_complex_to_plan_is_split(server, monkeypatch):
    monkeypatch.setattr("certification_pipeline_tests.fakes.bigquery.engine.MAX_SUBQUERIES", 15)
    probes = tuple(rows_where(f"id = -{n}") for n in range(6))
    answers = run(server, plan_of(BODY, probes))
    assert [answers[probe].row["n"] for probe in probes] == [0] * 6
    assert len(billed_statements(server)) == 3


def test_a_complex_model_does_not_split_its_tests(server, monkeypatch):
    monkeypatch.setattr("certification_pipeline_tests.fakes.bigquery.engine.MAX_SUBQUERIES", 30)
    body = "SELECT * FROM (" * 10 + BODY + ")" * 10
    with session(server) as opened:
        opened.run(plan_of(body, tuple(rows_where(f"id = -{n}") for n in range(6))))
        assert opened.receipt().bytes_estimated == server.billed
    assert len(billed_statements(server)) == 2


def test_a_model_that_breaks_on_the_data_is_at_fault(server):
    body = "SELECT CAST(CONCAT('x', CAST(id AS STRING)) AS INT64) AS id FROM `acme-prod`.marts.fees"
    with pytest.raises(QueryError) as raised:
        run(server, plan_of(body, (PASSES,)))
    assert raised.value.saw_data
    assert server.jobs[0].children[-1].statement_type == "DROP_TABLE"


def test_a_probe_with_no_row_has_no_answer(server):
    silent = Probe(f"SELECT id AS n FROM {CANDIDATE} WHERE id < 0")
    assert silent not in run(server, plan_of(BODY, (silent, PASSES)))


def test_recursive_models_and_tests_stay_at_the_top_level(server):
    recursive = Probe(
        COUNT_UP.replace("up", "other")
        + f" SELECT COUNT(*) AS n FROM other JOIN {CANDIDATE} USING (id)"
    )
    plan = plan_of(
        f"{COUNT_UP} SELECT id FROM up", (PASSES, recursive), (Column("id", "", "int64"),)
    )
    answers = run(server, plan)
    assert (answers[PASSES].row["n"], answers[recursive].row["n"]) == (0, 4)


def test_a_string_that_spans_lines_is_not_changed(server):
    probe = Probe(f"SELECT MAX(LENGTH(text)) AS n FROM {CANDIDATE}")
    assert run(server, plan_of("SELECT '''a;\n)b''' AS text", (probe,)))[probe].row["n"] == 5


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 1 AS id; DROP TABLE `acme-prod`.marts.fees",
        "SELECT 1 AS id) UNION ALL (SELECT 2",
        "SELECT 1 AS id /* ",
        "SELECT ''' AS id",
        "BEGIN SELECT 1; END",
    ],
)
def test_nothing_but_one_query_is_a_model_or_a_test(server, text):
    with pytest.raises(QueryError):
        run(server, plan_of(text, (PASSES,)))
    assert server.jobs == []
    as_test, as_sample = Probe(text), Probe(PASSES.sql, text)
    answers = run(server, plan_of(BODY, (as_test, as_sample)))
    assert all(isinstance(answers[probe], QueryError) for probe in (as_test, as_sample))
    assert text not in server.jobs[0].sql


def test_a_statement_that_writes_is_no_model(server):
    with session(server) as opened:
        server.iam.grant("certifier@example.com", "dataEditor", "acme-prod")
        with pytest.raises(QueryError, match="not a single query"):
            opened.run(plan_of("DELETE FROM `acme-prod`.marts.fees WHERE TRUE", ()))
    assert server.jobs == []


def test_a_contract_gives_its_precision_and_takes_nested_fields_by_name(server):
    contract = (
        Column("fee", data_type="numeric(10, 1)"),
        Column("payer"),
        Column("payer.id", data_type="integer"),
        Column("payer.city", data_type="string"),
        Column("lines", data_type="array"),
        Column("lines.n", data_type="int64"),
    )
    body = (
        f"SELECT STRUCT('Oslo' AS city, id) AS payer, [STRUCT(id AS n)] AS lines, fee FROM ({BODY})"
    )
    probe = rows_where("payer.id = 3")
    with session(server) as opened:
        assert faults_of(opened, candidate(body, contract)) == ()
        [row] = opened.run(plan_of(body, (probe,), contract))[probe].sample
    assert row == {"fee": Decimal("0.8"), "payer": {"id": 3, "city": "Oslo"}, "lines": [{"n": 3}]}


@pytest.mark.parametrize("data_type", ["int64) AS SELECT 1; --", "int64 /*", "varchar2", ""])
def test_a_contracts_type_is_only_a_type(server, data_type):
    table = candidate("SELECT 1 AS id", (Column("id", data_type=data_type),))
    with session(server) as opened:
        assert [fault.key for fault in faults_of(opened, table)] == ["contract"]
        with pytest.raises(QueryError):
            opened.run(plan_of(table.sql, (PASSES,), table.contract))


def test_columns_are_free_and_spelled_as_in_a_query(server):
    with session(server) as opened:
        assert opened.columns(FEES) == (Field("id", "INT64"), Field("fee", "NUMERIC"))
        assert opened.columns(FEES) == opened.describe(candidate(BODY))
        assert opened.columns(Relation("acme-prod", "marts", "unbuilt")) is None
    assert server.jobs == []


def test_a_test_on_a_table_that_needs_a_partition_filter_runs_or_says_why(server):
    days = "SELECT DATE '2026-01-01' AS day"
    server.add_table("marts.days", days, partition_by="day", require_partition_filter=True)
    unfiltered = rows_where("TRUE", "`acme-prod`.marts.days")
    filtered = rows_where("day > '2025-01-01'", "`acme-prod`.marts.days")
    answers = run(server, plan_of(BODY, (unfiltered, filtered)))
    assert answers[unfiltered].code == "partition_filter_required"
    assert "marts.days" in answers[unfiltered].reason
    assert answers[filtered].row["n"] == 1


def test_a_preview_is_the_script_that_would_run_and_bills_nothing(server):
    with session(server) as opened:
        opened.preview(PLAN)
        [previewed] = opened.receipt().scripts
    assert server.jobs == []
    run(server)
    assert (previewed.sql, previewed.bytes_estimated) == (server.jobs[0].sql, server.billed)


def test_near_the_limit_on_text_the_verdicts_come_first(server, monkeypatch):
    fails = rows_where("id = 1")
    monkeypatch.setattr(script, "MAX_CHARACTERS", 1400)
    with session(server) as opened:
        answer = opened.run(plan_of(BODY, (PASSES, fails)))[fails]
        assert (answer.row["n"], answer.sample) == (1, [])
        assert "no samples" in opened.receipt().notes[0]
        with inconclusive("resources_exceeded", "1 MB"):
            opened.run(plan_of(f"{BODY} WHERE '{'x' * 1400}' > ''", (PASSES,)))
    assert len(server.jobs) == 1


def test_dry_runs_grow_with_batches_and_not_with_tests(server):
    with session(server) as opened:
        before = len(server.dry_runs)
        opened.preview(plan_of(BODY, tuple(rows_where(f"id = {n}") for n in range(100))))
    assert len(server.dry_runs) - before == 1 + -(-100 // planning.BATCH_SIZE)
