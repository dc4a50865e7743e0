"""What is built beside the model, and how: changed parents, hooks and the incremental form."""

import pytest

from certification_pipeline.project.nodes import Hook, Hooks
from certification_pipeline_tests.gates.sandbox.bench import FEES, TABLE, data_test, not_null

NOT_NULL = not_null("fee")
STATEMENTS = "model.billing.statements"
NEW_COLUMN = {"statements": "select distinct day, 2 as added from raw_fees"}
USES_IT = 'select fee * added as fee from raw_fees join "prod"."main"."statements" using (day)'


def rules(gate):
    return [finding.rule for finding in gate.findings]


def hooked(bench, header=None, pre=(), post=()):
    def hooks(texts):
        return tuple(Hook(text, text or "{{ a_macro() }}") for text in texts)

    bench.project = {
        "hooks": {FEES: Hooks(header and Hook(header, header), hooks(pre), hooks(post))}
    }


def test_a_parents_new_column_is_waited_for_only_if_the_model_uses_it(bench):
    bench.parents = NEW_COLUMN
    assert bench.check(NOT_NULL).status == "passed"
    bench.sql = USES_IT
    gate = bench.check(NOT_NULL)
    assert (gate.reason_code, gate.sandbox.waiting_for) == ("waiting_for_production", (STATEMENTS,))


def test_a_parent_that_is_behind_excuses_no_other_fault(bench):
    bench.parents, bench.sql = NEW_COLUMN, USES_IT.replace("fee *", "fe *")
    assert rules(bench.check(NOT_NULL)) == ["build"]


def test_a_certification_waits_for_a_parent_that_does_not_exist(bench):
    bench.parents = {"stg_new": "select 1 as one"}
    assert bench.check(NOT_NULL).sandbox.waiting_for == ("model.billing.stg_new",)


@pytest.mark.parametrize("changed", [{STATEMENTS}, set()], ids=["changed", "not deployed"])
def test_a_rehearsal_builds_the_parent_and_says_so(bench, changed):
    bench.parents, bench.sql, bench.mode = NEW_COLUMN, USES_IT, "rehearsal"
    doubled = data_test("doubled", f"select * from {TABLE} where fee = 20")
    gate = bench.check(doubled, changed=frozenset(changed))
    assert (gate.sandbox.overlaid, gate.tests[0].failures) == ((STATEMENTS,), 90)
    assert len(bench.production(gate.tests[0].query)) == 90


def test_a_changed_parent_that_does_not_build_is_named(bench):
    bench.parents, bench.mode = {"statements": "select dey from raw_fees"}, "rehearsal"
    [finding] = bench.check(NOT_NULL, changed=frozenset([STATEMENTS])).findings
    assert (finding.rule, finding.name) == ("build", "statements")


def test_a_model_stays_due_until_its_changed_parent_is_rebuilt(bench):
    bench.parents = {"statements": "select distinct day from raw_fees"}
    awaited = frozenset([STATEMENTS])
    assert bench.check(NOT_NULL, awaited=awaited).sandbox.not_rebuilt == (STATEMENTS,)
    bench.production(f"create or replace table statements as {bench.parents['statements']}")
    assert bench.check(NOT_NULL, awaited=awaited).sandbox.not_rebuilt == ()


@pytest.mark.parametrize(
    ("hooks", "sql"),
    [
        ({"header": "create temp macro twice(x) as 2 * x;"}, "twice(fee)"),
        ({"pre": ["create or replace temp macro twice(x) as 2 * x"]}, "twice(fee)"),
        ({"pre": ["set variable two = 2"]}, "fee * getvariable('two')"),
    ],
)
def test_a_hook_that_prepares_the_session_is_run(bench, hooks, sql):
    hooked(bench, **hooks)
    bench.sql = f"select {sql} as fee from raw_fees"
    gate = bench.check(NOT_NULL)
    assert (gate.status, gate.findings) == ("passed", ())


@pytest.mark.parametrize(
    ("hook", "sql"),
    [
        ("set enable_external_access = true", "select fee from raw_fees"),
        ("create table main.scratch as from raw_fees", "select fee from main.scratch"),
    ],
)
def test_a_hook_that_cannot_be_run_is_named_and_the_sql_is_not_blamed(bench, hook, sql):
    hooked(bench, pre=[hook])
    bench.sql = sql
    gate = bench.check(NOT_NULL)
    assert (gate.reason_code, gate.findings) == ("unrunnable_hook", ())
    assert hook in gate.reason


@pytest.mark.parametrize(
    "edit",
    [
        f"update {TABLE} set fee = null where fct_fees.fee_id = 1",
        f"grant select on {TABLE} to reader; insert into {TABLE} (fee_id) values (0)",
    ],
)
def test_a_post_hook_edits_the_candidate_before_its_tests(bench, edit):
    hooked(bench, post=[edit])
    assert bench.check(NOT_NULL).tests[0].failures == 1
    assert bench.production("select count(*), count(fee) from fct_fees") == [(90, 90)]


@pytest.mark.parametrize(
    ("hook", "found"),
    [
        ("call tidy_up()", ["unchecked_hook"]),
        (f"alter table {TABLE} drop column fee", ["unchecked_hook"]),
        (None, ["unchecked_hook"]),
        (f"comment on table {TABLE} is 'Fees'", []),
        (f"-- log it\ninsert into audit.log select count(*) from {TABLE}", []),
        (" ", []),
        (f"create unique index if not exists i on {TABLE} (fee_id desc, (fee + 1))", []),
        (f"select max(fee) from {TABLE}", []),
    ],
)
def test_other_hooks_are_reported_if_they_may_change_the_table(bench, hook, found):
    hooked(bench, post=[hook])
    gate = bench.check(NOT_NULL)
    assert (gate.status, rules(gate)) == ("passed", found)


@pytest.mark.parametrize(
    ("hook", "materialized", "rule"),
    [
        (f"create index i on {TABLE} (fea)", "table", "build"),
        (f"select fea from {TABLE}", "table", "build"),
        (f"delete from {TABLE}", "view", "invalid_config"),
    ],
)
def test_a_post_hook_that_would_stop_dbt_fails_the_model(bench, hook, materialized, rule):
    hooked(bench, post=[hook])
    bench.model = {"materialized": materialized}
    assert rules(bench.check(NOT_NULL)) == [rule]


@pytest.mark.parametrize(
    ("nightly", "found"),
    [
        (f"select * from raw_fees where day > (select max(day) from {TABLE})", []),
        (f"select * from raw_fees where day > (select max(dey) from {TABLE})", ["incremental_sql"]),
        ("select * exclude (email) from raw_fees", ["incremental_sql"]),
    ],
)
@pytest.mark.parametrize("is_built", [True, False])
def test_the_incremental_form_is_valid_and_gives_the_same_columns(bench, nightly, found, is_built):
    bench.incremental()
    bench.project, bench.mode = {"incremental": {FEES: nightly}}, "rehearsal"
    bench.production("select 1" if is_built else "drop table fct_fees")
    assert rules(bench.check(NOT_NULL)) == found


def test_an_incremental_form_that_reads_a_new_column_waits_for_a_full_refresh(bench):
    bench.incremental()
    bench.sql = "select *, day as loaded from raw_fees"
    nightly = f"{bench.sql} where day > (select max(t.loaded) from {TABLE} as t)"
    bench.project = {"incremental": {FEES: nightly}}
    gate = bench.check(NOT_NULL)
    assert (gate.reason_code, gate.findings) == ("waiting_for_production", ())
