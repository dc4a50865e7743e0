import pytest

from certification_pipeline.project.nodes import Column, Constraint, Flags
from certification_pipeline.warehouses.duckdb import DuckDBSession
from certification_pipeline_tests.gates.sandbox.bench import TABLE, data_test, not_null, unique

NOT_NULL = not_null("fee")


def errors(gate):
    return [finding.rule for finding in gate.errors]


def doubt(gate):
    assert gate.status == "inconclusive", gate
    return gate.reason_code


def test_no_rows_is_no_pass(bench):
    bench.sql += " where false"
    assert doubt(bench.check(NOT_NULL)) == "no_rows"


def test_no_tests_is_no_pass(bench):
    assert doubt(bench.check(not_null("fee", enabled=False))) == "no_tests"


def test_a_missing_result_is_no_pass(bench, monkeypatch):
    def forgetful(self, plan, run=DuckDBSession.run):
        return {p: answer for p, answer in run(self, plan).items() if "failures" not in p.sql}

    monkeypatch.setattr(DuckDBSession, "run", forgetful)
    assert doubt(bench.check(NOT_NULL)) == "missing_result"


def test_a_test_that_never_reads_the_model_is_not_run_and_blocks_only_if_required(bench):
    elsewhere = data_test("elsewhere", "select 1 from raw_fees", "not_null", column="fee_id")
    gate = bench.check(NOT_NULL, elsewhere)
    assert (gate.status, gate.tests[1].status) == ("passed", "not_run")
    assert doubt(bench.check(elsewhere)) == "test_reads_no_candidate"
    bench.model = {"meta": {"grain": ["fee_id"]}}
    assert doubt(bench.check(NOT_NULL, elsewhere)) == "test_reads_no_candidate"


@pytest.mark.parametrize(("holds", "status"), [("true", "passed"), ("false", "failed")])
def test_a_test_that_was_decided_while_it_compiled_gets_dbts_verdict(bench, holds, status):
    decided = data_test("has_column", f"with t as (select {holds} as ok) from t where not ok")
    assert bench.check(NOT_NULL, decided).status == status


def test_the_policy_can_exclude_a_test_that_is_not_required(bench):
    bench.model, bench.policy = {"meta": {"grain": ["fee_id"]}}, {"exclude_tests": ["slow"]}
    tests = data_test("all", f"from {TABLE}", tags=("slow",)), not_null("fee_id", tags=("slow",))
    gate = bench.check(*tests)
    assert (gate.status, [test.status for test in gate.tests]) == ("passed", ["not_run", "pass"])


def test_the_projects_flags_can_make_a_warning_fail(bench):
    warns = data_test("all", f"select * from {TABLE}", severity="warn")
    assert bench.check(warns).status == "passed"
    bench.project = {"flags": Flags(warn_error=True)}
    assert errors(bench.check(warns)) == ["data_test"]


def test_a_required_test_must_have_rows_to_look_at(bench):
    bench.model = {"meta": {"grain": ["fee_id"]}}
    blind = "day < date '2000-01-01'"
    assert doubt(bench.check(NOT_NULL, not_null("fee_id", where=blind))) == "test_saw_no_rows"
    assert bench.check(not_null("fee_id"), not_null("fee", where=blind)).status == "passed"
    assert doubt(bench.check(not_null("fee", where=blind))) == "test_saw_no_rows"


@pytest.mark.parametrize(
    "name", ["main.fct_fees", "FCT_FEES", 'prod."main".Fct_Fees', "prod.fct_fees"]
)
def test_however_a_test_spells_the_table_it_reads_the_candidate(bench, name):
    bench.sql = "select * replace (-fee as fee) from raw_fees"
    [test] = bench.check(
        data_test("negative", f"select * from {name} where fct_fees.fee < 0")
    ).tests
    assert test.failures == 90


def test_one_broken_test_hides_no_other(bench):
    broken = [
        not_null("absent"),
        data_test("garbled", "selec from"),
        not_null("day", error_if=") --"),
    ]
    gate = bench.check(*broken, unique("client_id"), NOT_NULL)
    assert [test.status for test in gate.tests] == ["error", "error", "error", "fail", "pass"]
    assert errors(gate) == ["data_test"] * 4


def test_a_failing_tests_query_finds_the_rows(bench):
    bench.sql = "select * from raw_fees union all select * from raw_fees where fee_id = 1"
    [test] = bench.check(unique("fee_id")).tests
    assert bench.production(test.query) == [(1, 2)]


def test_a_build_error_points_at_the_line(bench):
    bench.sql = "-- fees\n\nselect\n  fee_id,\n  fe\nfrom raw_fees"
    [finding] = bench.check(NOT_NULL).findings
    assert (finding.rule, finding.line) == ("build", 5)


@pytest.mark.parametrize(
    "sql",
    [
        "select 1 as fee; drop table raw_fees",
        "select 1 as fee); drop table raw_fees; (select 1",
        "copy raw_fees to '{folder}/out.csv'",
        "create table mine as select 1 as fee",
        "attach '{folder}/other.duckdb'",
    ],
)
def test_nothing_but_one_query_runs(bench, sql):
    bench.sql = sql.format(folder=bench.folder)
    assert errors(bench.check(NOT_NULL)) == ["build"]
    assert [path.name for path in bench.folder.iterdir()] == ["prod.duckdb"]
    assert bench.production("select count(*) from duckdb_tables()") == [(3,)]


def test_it_reads_no_file(bench):
    (bench.folder / "fees.csv").write_text("fee\n1\n")
    bench.sql = f"select * from read_csv('{bench.folder}/fees.csv')"
    assert doubt(bench.check(NOT_NULL)) == "external_access"


@pytest.mark.parametrize(
    ("limit", "sql", "code"),
    [
        (
            {"timeout_seconds": 1},
            "select sum(hash(range)) as fee from range(1e13::bigint)",
            "timeout",
        ),
        ({"memory_limit_mb": 32}, "select range as fee from range(1e9::bigint)", "memory_limit"),
    ],
)
def test_a_runaway_query_is_stopped(bench, limit, sql, code):
    bench.policy, bench.sql = limit, sql
    assert doubt(bench.check(NOT_NULL)) == code


def test_a_python_model_is_inconclusive(bench):
    bench.model = {"language": "python"}
    assert doubt(bench.check(NOT_NULL)) == "python_model"


def test_only_a_certification_waits_for_its_own_table(bench):
    bench.production("drop table fct_fees")
    assert doubt(bench.check(NOT_NULL)) == "waiting_for_production"
    bench.mode = "rehearsal"
    assert bench.check(NOT_NULL).status == "passed"


def test_each_difference_from_the_contract_is_named(bench):
    bench.sql = "select fee_id, fee, day from raw_fees"
    types = {"fee_id": "int64", "fee": "double", "gone": "text"}
    columns = tuple(Column(name, data_type=type_) for name, type_ in types.items())
    bench.model = {"contract_enforced": True, "columns": columns}
    found = {(f.rule, f.name) for f in bench.check(NOT_NULL).errors}
    assert found == {("contract_mismatch", name) for name in ("fee", "gone", "day")}


@pytest.mark.parametrize(
    ("column", "expected"), [("fee_id", []), ("client_id", ["contract_mismatch"])]
)
def test_a_constraint_that_would_stop_dbt_fails(bench, column, expected):
    bench.sql = f"select {column} from raw_fees"
    bench.model = {
        "materialized": "table",
        "contract_enforced": True,
        "columns": (Column(column, data_type="bigint"),),
        "constraints": (Constraint("unique", (column,)),),
    }
    assert errors(bench.check(not_null(column))) == expected


def test_a_dry_run_runs_nothing(bench):
    bench.sql = "select error('it ran') as fee"
    gate = bench.check(data_test("any", f"select * from {TABLE}"), dry_run=True)
    assert doubt(gate) == "dry_run"
    assert "error('it ran')" in gate.sandbox.scripts[0].sql


def test_as_in_dbt_sql_may_end_in_a_comment_and_not_in_a_semicolon(bench):
    bench.sql += " -- the end"
    one = f"select * from {TABLE} where fee_id = 1"
    gate = bench.check(data_test("comment", f"{one} -- too"), data_test("semicolon", f"{one};"))
    assert [(test.status, test.failures) for test in gate.tests] == [("fail", 1), ("error", None)]
    bench.sql += "\n;"
    assert errors(bench.check(NOT_NULL)) == ["build"]


@pytest.mark.parametrize("column", ["fee_id", "No. of fee", 'a "b" c'])
def test_the_grain_is_checked_whatever_the_tests_say(bench, column):
    name = '"' + column.replace('"', '""') + '"'
    bench.sql = f"select fee_id // 2 as {name}, fee from raw_fees"
    bench.production(f"create or replace table fct_fees as {bench.sql}")
    bench.model = {"meta": {"grain": [column]}}
    gate = bench.check(NOT_NULL)
    assert errors(gate) == ["grain", "production_grain"]
    assert "not this code" not in gate.errors[1].message


def test_a_grain_that_the_model_does_not_return_is_a_finding(bench):
    bench.model = {"meta": {"grain": ["fee_number"]}}
    assert errors(bench.check(NOT_NULL)) == ["grain"]
    bench.model = {"unique_key": ("client_id || '-' || day",)}
    assert bench.check(NOT_NULL).sandbox.claims["production_grain"] == "held"


@pytest.mark.parametrize("value", ["nan", "-inf"])
def test_a_measure_that_is_no_number_is_a_finding(bench, value):
    bench.sql = f"select if(fee_id = 1, '{value}'::double, fee) as fee from raw_fees"
    bench.model = {"columns": (Column("fee", meta={"additivity": "additive"}),)}
    assert errors(bench.check(NOT_NULL)) == ["non_finite_measure"]


def test_a_view_that_lost_its_column_is_not_called_missing(bench):
    bench.production("create view stg as select day from statements")
    bench.production("alter table statements rename day to signed")
    bench.parents = {"stg": "select day from statements"}
    assert doubt(bench.check(NOT_NULL)) == "broken_view"
