"""Input past each limit of docs/report.md is refused, by a process that has little to spend."""

import resource
import subprocess

import pytest

from certification_pipeline_tests.gates.catalog.checking import FINANCE
from certification_pipeline_tests.support import BIN

MEMORY_BYTES = 600_000_000
CPU_SECONDS = 20
HUGE = 3_000_000_000

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))

POLICY = ("check", "--manifest", "manifest.json", "--policy")
SQL = ("sql", "--dialect", "bigquery", "--catalog", FINANCE)


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


CASES = {
    "manifest": (("check", "--manifest"), HUGE, 2, "limit of 1,000,000,000 bytes"),
    "nested manifest": (("check", "--manifest"), '{"x":' + "[" * 10**6, 2, "not a dbt manifest"),
    "catalog": (("sql", ".", "--dialect", "duckdb", "--catalog"), HUGE, 2, "limit of"),
    "policy": (POLICY, HUGE, 2, "limit of 1,000,000 bytes"),
    "aliases": (POLICY, LAUGHS, 2, "more than 5,000,000 YAML nodes"),
    "alias of itself": (POLICY, "a: &a [*a]", 2, "more than 5,000,000 YAML nodes"),
    "nested YAML": (POLICY, "[" * 101 + "]" * 101, 2, "more than 100 levels"),
    "SQL": (SQL, "select 1;\n" * 600_000, 3, "limit of 5,000,000 characters"),
    "brackets": (SQL, "select " + "(" * 100_000 + "1" + ")" * 100_000, 3, "limit of 100"),
    "structs": (SQL, "select " + "struct(" * 60 + "1" + ")" * 60, 3, "limit of 15"),
    "bare joins": (SQL, "select 1 from a" + " join a" * 60, 3, "limit of 15"),
    "cases": (SQL, "select " + "case when a then " * 50_000 + "1" + " end" * 50_000, 3, "nest"),
    "signs": (SQL, "select " + "not " * 200_000 + "true", 3, "nest"),
}


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit_the_refusal_is_cheap_and_names_it(name, tmp_path):
    arguments, content, exit_code, said = CASES[name]
    with (tmp_path / "given").open("w") as file:
        file.truncate(content) if content == HUGE else file.write(content)
    command = [BIN / "certify", *arguments, "given"]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == exit_code, done.stderr[-500:]
    assert said in " ".join((done.stdout + done.stderr).split())
    assert "Traceback" not in done.stderr
