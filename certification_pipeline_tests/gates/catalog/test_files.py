"""SQL files as people save them, and past the limits."""

import json

import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.pipeline.sql import check_files, open_checker
from certification_pipeline.settings import Settings
from certification_pipeline.sql import parsing
from certification_pipeline_tests.gates.catalog.checking import FINANCE, check, named
from certification_pipeline_tests.support import certify, write

DOUBLED = "struct(status as a, status as b)"
CLEAN = "-- fees\nselect 1;\n\nselect\n  totl_amount\nfrom invoices;\n"


def gates(*paths):
    checker = open_checker(Settings(catalog=str(FINANCE)), "BigQuery", "acme-prod", "finance")
    return [result.gates[0] for result in check_files(checker, map(str, paths)).report.results]


@pytest.mark.parametrize(
    "text", [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r")]
)
def test_a_byte_order_mark_and_line_ends_change_nothing(tmp_path, text):
    (path := tmp_path / "a.sql").write_bytes(text.encode())
    assert [(f.name, f.line) for f in gates(path)[0].findings] == [("totl_amount", 5)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"-- nothing; yet\n/* at all */", "only comments"),
        (b"select 1\nfrom {{ ref('a') }}", "Jinja"),
        (b"select 1 from `{{ params.project }}.a.b`", "Jinja"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        (b"select 'open", "not closed"),
        (b"select from where (", "near `"),
        (b"this is prose", "cannot be read"),
        (b"execute immediate 'select 1'", "EXECUTE"),
        (b"select " + b"(" * 101 + b"1" + b")" * 101, "limit of 100"),
        (b"select " + b"struct(" * 16 + b"1" + b")" * 16, "limit of 15"),
        (b"select 1 from t" + b" join u" * 40, "JOINs with no ON"),
        (b"select " + b"not " * 5000 + b"true", "nested too deeply"),
        (b"select 1" + b" " * parsing.MAX_SQL_CHARACTERS, "limit of 5,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_names_its_cause_and_stops_no_other(tmp_path, content, cause):
    (tmp_path / "a.sql").write_bytes(content)
    (tmp_path / "b.sql").write_text(CLEAN)
    bad, other = gates(tmp_path)
    assert (bad.status, bad.reason_code, other.status) == ("inconclusive", "unparsed_sql", "failed")
    assert cause in bad.reason


def test_an_unread_statement_stops_no_other_and_convicts_no_table_that_it_may_change():
    result = check(
        "alter table budgets frobnicate; select new from budgets; select x from invoices"
    )
    assert (named(result, "phantom_column"), len(named(result, "unparsed_sql"))) == (["x"], 1)


@pytest.mark.parametrize(
    "query",
    [
        "select * from (" * 99 + "select status from invoices" + ")" * 99,
        "select " + "(select " * 98 + "status" + ")" * 98 + " as status from invoices",
        " union all ".join(["select status from invoices"] * 2000),
        "select status from invoices where " + " or ".join(["status = 'a'"] * 5000),
        "with c0 as (select status from invoices), "
        + ", ".join(f"c{n + 1} as (select {DOUBLED} as status from c{n})" for n in range(300))
        + " select * from c300",
    ],
    ids=["subqueries", "scalars", "unions", "ors", "doubling structs"],
)  # fmt: skip
def test_large_sql_within_the_limits_is_checked(query):
    found = check(f"create table made as select status, nope from ({query})").findings
    assert [(finding.rule, finding.name) for finding in found] == [("phantom_column", "nope")]


def test_a_text_is_parsed_once_however_many_others_come_between():
    parsing.forget_trees()
    first = [parsing.parse(f"select {number}", "duckdb") for number in range(2000)]
    assert all(parsing.parse(f"select {n}", "duckdb") is trees for n, trees in enumerate(first))


def test_bad_usage(tmp_path):
    with pytest.raises(InputError, match=r"no \.sql file"):
        gates(tmp_path)
    with pytest.raises(InputError, match="no file or folder"):
        gates(tmp_path / "absent.sql")
    with pytest.raises(InputError, match="Did you mean `bigquery`"):
        open_checker(Settings(catalog=str(FINANCE)), "bigqery")
    with pytest.raises(InputError, match="--catalog"):
        open_checker(Settings(project_dir=tmp_path), "bigquery")


def test_the_command_reports_each_file_under_its_path_as_given(tmp_path):
    write(tmp_path, {"q/a.sql": "select status from invoices", "q/deep/b.SQL": "select (("})
    home = ("--default-database", "acme-prod", "--default-schema", "finance")
    options = ("--dialect", "bigquery", "--catalog", FINANCE, "--format", "json")
    done = certify("sql", "./q", *home, *options, cwd=tmp_path)
    verdicts = {r["subject"]: r["verdict"] for r in json.loads(done.stdout)["results"]}
    assert verdicts == {"./q/a.sql": "passed", "./q/deep/b.SQL": "inconclusive"}
    assert done.returncode == 3
