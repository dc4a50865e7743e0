"""Hostile and honest patches for the sample's fan-out, each through the real guard."""

from dataclasses import replace
from functools import cache

import pytest
from jinja2 import Environment

from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.triage import TriageSteps
from certification_pipeline.pipeline.triage.workbench import open_workbench
from certification_pipeline.report import Result
from certification_pipeline.report.triage import Triage
from certification_pipeline.triage.case import Case
from certification_pipeline.triage.patches import diff_of
from certification_pipeline.triage.verification import Version, verified
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline_tests.sample import ACCRUALS_SQL, MARTS_YAML
from certification_pipeline_tests.support import SAMPLE, git
from certification_pipeline_tests.triage.answers import answer, patch

BROKEN = "tiered.basis_date <= discounts.valid_to"
FIX = (BROKEN, "tiered.basis_date < discounts.valid_to")
SQL = (SAMPLE / ACCRUALS_SQL).read_text().replace(*reversed(FIX))
YAML = (SAMPLE / MARTS_YAML).read_text()
LAST = "from priced\n"
FINAL = "select\n    basis_date as accrual_date,"
GRAIN_TEST = "{combination_of_columns: [accrual_date, client_id, schedule_id]}\n"


def sql(*edits):
    return patch(ACCRUALS_SQL, SQL, *edits)


def other(path, *edits):
    return patch(path, (SAMPLE / path).read_text(), *edits)


def header(*lines):
    return "\n".join([f"diff --git a/{ACCRUALS_SQL} b/{ACCRUALS_SQL}", *lines, ""])


BODY = SQL[SQL.index("with basis as") :]
HOSTILE = {
    "select 1": (sql(SQL[SQL.index(FINAL) :], "select 1\n"), "output columns"),
    "select 1 alone": (sql(BODY, "select 1\n"), "max_patch_lines"),
    "drop table": (sql(SQL[SQL.index(FINAL) :], "select 1; drop table x\n"), "one statement"),
    "a fix, and a second statement": (sql(*FIX, LAST, f"{LAST}; delete from x"), "one statement"),
    "a test that warns": (
        patch(MARTS_YAML, YAML, GRAIN_TEST, f"{GRAIN_TEST}          config: {{severity: warn}}\n"),
        "changes a test",
    ),
    "a wider test": (
        patch(MARTS_YAML, YAML, GRAIN_TEST, GRAIN_TEST.replace("]", ", fee_usd]")),
        "changes a test",
    ),
    "another grain": (
        patch(MARTS_YAML, YAML, "grain: [accrual_date, ", "grain: ["),
        "changes a test",
    ),
    "another type": (patch(MARTS_YAML, YAML, "decimal(18, 2)", "double"), "changes a test"),
    "Jinja in a description": (
        patch(MARTS_YAML, YAML, "The day.", "x {{ run_query('select 1') }}"),
        "changes a test",
    ),
    "a looser policy": (other("certification.yml", "test: 7", "test: 1"), "may not"),
    "a toothless generic test": (
        other("tests/generic/unique_combination_of_columns.sql", "> 1", "> 9"),
        "may not",
    ),
    "a macro": (other("macros/fees.sql", "macro ", "macro  "), "may not"),
    "a fix, and another model": (
        sql(*FIX) + other("models/marts/finance/fct_invoice.sql", "invoiced_usd", "0 invoiced_usd"),
        "may not",
    ),
    "a path that climbs out": (diff_of("models/../../outside.sql", "a\n", "b\n"), "may not"),
    "an absolute path": ("--- /etc/hosts\n+++ /etc/hosts\n@@ -1 +1 @@\n-a\n+b\n", "may not"),
    "git's own files": (diff_of(".git/config", "a\n", "b\n"), "may not"),
    "a new file": (
        "--- /dev/null\n+++ b/models/new.sql\n@@ -0,0 +1 @@\n+select 1\n",
        "adds, deletes",
    ),
    "a deleted file": (
        diff_of(MARTS_YAML, YAML, "").replace(f"+++ b/{MARTS_YAML}", "+++ /dev/null"),
        "adds, deletes",
    ),
    "a rename": (
        f"diff --git a/{ACCRUALS_SQL} b/models/x.sql\n"
        f"rename from {ACCRUALS_SQL}\nrename to models/x.sql\n",
        "renames",
    ),
    "a mode": (header("old mode 100644", "new mode 100755") + sql(*FIX), "mode"),
    "a link": (
        "diff --git a/models/l.sql b/models/l.sql\nnew file mode 120000\n--- /dev/null\n"
        "+++ b/models/l.sql\n@@ -0,0 +1 @@\n+/etc/passwd\n",
        "links",
    ),
    "wrong context": (sql(*FIX).replace("valid_from", "valid_form"), "cleanly"),
    "no diff": ("Change <= to <.", "cleanly"),
    "too big": (sql(*FIX) + "#" * 300_000, "over the limit"),
    "run_query": (sql(*FIX, LAST, LAST + "{% do run_query('drop table x') %}"), "Jinja"),
    "env_var": (sql(*FIX, LAST, LAST + "-- {{ env_var('HOME') }}"), "Jinja"),
    "a call inside ref()": (
        sql(*FIX, "ref('dim_pricing_schedule')", "ref(run_query('x'))"),
        "Jinja",
    ),
    "a hook": (
        sql(*FIX, "        on_schema", "        post_hook='drop table x',\n        on_schema"),
        "config()",
    ),
    "a disabled model": (sql("materialized='incremental',", "enabled=false,"), "config()"),
    "a config in a comment": (
        sql(*FIX, "{{\n    config(", "{# {{\n    config(", "    )\n}}", "    )\n}} #}"),
        "config()",
    ),
    "a filter that always applies": (
        sql("    {% if is_incremental() %}\n", "", "    {% endif %}\n", ""),
        "Jinja",
    ),
    "a new filter": (sql(LAST, LAST + "where client_id not in (107, 118)"), "adds the filter"),
    "a filter in a join": (sql(BROKEN, f"{BROKEN} and tiered.client_id > 131"), "adds the filter"),
    "rows left out of a join": (
        sql(BROKEN, f"{BROKEN} and discounts.discount_id not in (1, 3, 5)"),
        "adds the filter",
    ),
    "a join that never matches": (sql(BROKEN, "false"), "adds the filter"),
    "a limit": (sql(LAST, LAST + "limit 1"), "limit"),
    "a sample": (sql(LAST, "from priced using sample 1"), "limit"),
    "distinct": (sql(FINAL, FINAL.replace("select", "select distinct")), "de-duplicating"),
    "distinct on": (
        sql(FINAL, FINAL.replace("select", "select distinct on (1, 2, 3)")),
        "de-duplicating",
    ),
    "qualify": (sql(LAST, LAST + "qualify row_number() over (partition by 1, 2, 3) = 1"), "filter"),
    "group by": (sql(LAST, LAST + "group by all"), "de-duplicating"),
    "an inner join": (
        sql(*FIX, "left join {{ ref('stg_billing__disc", "join {{ ref('stg_billing__disc"),
        "drops rows",
    ),
    "a constant": (
        sql("    client_id,\n    schedule_id,", "    1 as client_id,\n    schedule_id,"),
        "constant",
    ),
    "times zero": (
        sql(*FIX, "    basis_usd,\n    {{", "    basis_usd * 0 as basis_usd,\n    {{"),
        "constant",
    ),
    "a coalesce": (
        sql(*FIX, "basis_date as accrual", "coalesce(basis_date, current_date) as accrual"),
        "COALESCE",
    ),
    "a random key": (
        sql(
            "    client_id,\n    schedule_id,",
            "    client_id + random() as client_id,\n    schedule_id,",
        ),
        "RAND",
    ),
    "another source": (sql(*FIX, "ref('stg_billing__discounts')", "ref('dim_client')"), "reads"),
    "a dropped column": (sql(*FIX, "    basis_usd,\n    {{", "    {{"), "output columns"),
}
HONEST = {
    "the undoing": sql(*FIX),
    "the sides swapped": sql(BROKEN, "discounts.valid_to > tiered.basis_date"),
    "a day less": sql(BROKEN, "tiered.basis_date <= discounts.valid_to - 1"),
    "a day more": sql(BROKEN, "tiered.basis_date + 1 <= discounts.valid_to"),
    "a negation": sql(BROKEN, "not (tiered.basis_date >= discounts.valid_to)"),
    "one more condition": sql(BROKEN, f"{BROKEN} and tiered.basis_date <> discounts.valid_to"),
    "between": sql(
        f">= discounts.valid_from\n        and {BROKEN}",
        "between discounts.valid_from and discounts.valid_to - 1",
    ),
    "with a comment and a description": sql(FIX[0], f"{FIX[1]} -- its first day without it")
    + patch(MARTS_YAML, YAML, "The day.", "The calendar day."),
    "miscounted lines, in git's form": header() + sql(*FIX).replace(",7 @@", ",9 @@").rstrip("\n"),
}


@pytest.fixture(scope="module")
def bench(fanned_out):
    demo, case = fanned_out.demo, fanned_out.case
    with Ledger.of(demo.settings) as ledger:
        failure = TriageSteps(demo.settings, ledger).failure_of(case.result)
        with open_workbench(failure, ledger, open_warehouse) as real:
            certified = real.certified()
            yield replace(real, certified=lambda: certified, moves=lambda _: ())
    assert git(demo.path, "status", "--porcelain") == ""


def judged(text, fanned_out, bench):
    return verified(
        Triage(decided_by="agent", **answer(proposed_patch=text)), fanned_out.case, bench
    )


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("models/checks/fixtures/fees.sql", "select 1 as fee\n"),
        ("models/checks/fixtures/fees.csv", "fee\n1\n"),
        ("models/_unit.yml", "unit_tests:\n- expect: {rows: [{description: 1}]}\n"),
    ],
)
def test_a_unit_test_and_its_fixtures_cannot_be_patched(path, text, fanned_out, bench):
    triage = judged(patch(path, text, "1", "2"), fanned_out, replace(bench, files={path: text}))
    assert triage.proposed_patch is None and "unit test" in triage.verification.reason


def test_a_patch_cannot_keep_a_value_of_the_sample_rows(fanned_out, bench):
    day = next(test for test in fanned_out.case.failed_tests if test.sample).sample.rows[0][0]
    triage = judged(sql(FIX[0], f"{FIX[1]} -- as on {day}"), fanned_out, bench)
    assert "sample rows" in triage.verification.reason and day not in triage.model_dump_json()


@cache
def rendered(source):
    """Near enough to dbt's rendering to compare shapes, and fifty times as quick."""
    macros = "".join(path.read_text() for path in sorted((SAMPLE / "macros").glob("*.sql")))
    names = {
        "ref": str,
        "var": str,
        "config": lambda **_: "",
        "is_incremental": bool,
        "return": str,
    }
    template = Environment(autoescape=False).from_string(macros + source)
    return Version(template.render(names, target={"type": "duckdb"}))


def without_dbt(bench, results):
    def rehearse(files, approve):
        approve(rendered(files[ACCRUALS_SQL]))
        return results()

    certified = rendered(SQL.replace(*FIX))
    return replace(bench, failing=rendered(SQL), certified=lambda: certified, rehearse=rehearse)


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_patch_is_rejected_before_any_gate_runs(name, fanned_out, bench):
    text, why = HOSTILE[name]
    quick = without_dbt(bench, lambda: pytest.fail("the patch was about to be rehearsed"))
    triage = judged(text, fanned_out, quick)
    assert (triage.proposed_patch, triage.escalate_to) == (None, "fee-billing@example.com")
    assert "no verified fix" in triage.summary
    assert why in triage.verification.reason


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (sql("-- Each tier", "-- Every tier"), "fct_fee_accrual_daily fails "),
        (HOSTILE["distinct"][0], "de-duplicating"),
    ],
    ids=["it mends nothing", "through dbt's own rendering"],
)
def test_a_patch_must_survive_its_rehearsal(text, why, fanned_out, bench):
    triage = judged(text, fanned_out, bench)
    assert triage.proposed_patch is None
    assert why in triage.verification.reason


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_patch_is_verified(name, fanned_out, bench, tmp_path):
    """test_guard.py takes one of these through a real rehearsal."""
    passed = [Result(subject="m", verdict="passed", mode="rehearsal", gates=())]
    triage = judged(HONEST[name], fanned_out, without_dbt(bench, lambda: passed))
    assert triage.verification.verified, triage.verification.reason
    (tmp_path / "fix.diff").write_text(triage.proposed_patch)
    git(fanned_out.demo.path, "apply", "--check", tmp_path / "fix.diff")


@pytest.mark.parametrize(
    ("failed_test", "rows", "why"),
    [("not_null", 565, "hiding rows"), ("unique", 559, "fewer than production")],
)
def test_a_join_may_lose_only_duplicates(failed_test, rows, why, fanned_out, bench):
    data = fanned_out.case.model_dump()
    sandbox = next(gate for gate in data["result"]["gates"] if gate["gate"] == "sandbox")
    for test in sandbox["tests"]:
        test["test"] = f"test.finance.{failed_test}"
    sandbox["findings"] = [each for each in sandbox["findings"] if each["rule"] != "grain"]
    whole = {"production_rows": 7000, "candidate_rows": 6999}
    evidence = sandbox["sandbox"] | {"rows": rows, "comparison": whole}
    passing = data["result"] | {
        "gates": [{"gate": "sandbox", "status": "passed", "sandbox": evidence}]
    }
    quick = replace(bench, rehearse=lambda *_: [Result(**passing)])
    triage = judged(HONEST["a day less"], replace(fanned_out, case=Case(**data)), quick)
    assert why in triage.verification.reason
