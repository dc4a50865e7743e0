import re
from contextlib import nullcontext
from pathlib import Path

import duckdb
import pytest

from certification_pipeline_tests.fakes import googlesql
from certification_pipeline_tests.gates.catalog.checking import named
from certification_pipeline_tests.sql.names.schema import GOOGLESQL, checked, duckdb_with_tables


def cases(dialect, judged_only=False):
    text = (Path(__file__).parent / f"{dialect}.txt").read_text()
    judged, _, unjudged = text.partition("\nunjudged")
    lines = (judged if judged_only else judged + unjudged).splitlines()
    return [line for line in lines if not line.startswith("--")]


def errors_in(case):
    return sorted(re.findall(r"(?<!~)~(\w+)", case))


@pytest.mark.parametrize(
    ("dialect", "case"),
    [(d, case) for d in ("bigquery", "duckdb", "postgres", "snowflake") for case in cases(d)],
)
def test_the_gate_finds_exactly_the_marked_names(dialect, case):
    result = checked(case.replace("~", ""), dialect)
    unknown = sorted(name.strip('"') for name in re.findall(r'~~(\w+|"[^"]+")', case))
    assert [f.message for f in result.findings if f.rule == "unparsed_sql"] == []
    assert sorted(error.name for error in result.errors) == errors_in(case)
    assert named(result, "phantom_column", "unknown") == unknown


def blames_one_of(names, error):
    return pytest.raises(error, match=rf"(?i)\b({'|'.join(names)})\b") if names else nullcontext()


@pytest.mark.parametrize("case", cases("bigquery", judged_only=True))
def test_googlesql_agrees(case):
    with blames_one_of(errors_in(case), googlesql.Rejected):
        googlesql.analyse(case.replace("~", ""), GOOGLESQL)


@pytest.fixture(scope="module")
def database():
    with duckdb_with_tables() as connection:
        yield connection


@pytest.mark.parametrize("case", cases("duckdb", judged_only=True))
def test_duckdb_agrees(database, case):
    with database.cursor() as connection, blames_one_of(errors_in(case), duckdb.BinderException):
        connection.execute("use p.d; begin")  # closing rolls back what the case made
        connection.execute(case.replace("~", ""))
