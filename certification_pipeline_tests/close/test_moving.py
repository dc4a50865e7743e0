"""A closed period stays closed when its model gets another name or table, or goes."""

from certification_pipeline_tests.close.books import (
    BUILD_FEES,
    FEES,
    FEES_SQL,
    FILES,
    KEPT,
    MONTH,
    POLICY,
    RATE,
)
from certification_pipeline_tests.fakes.github import GitHub
from certification_pipeline_tests.pull_request.runner import Runner
from certification_pipeline_tests.support import commit, git, write

CHARGES, CHARGES_SQL = "model.books.fct_charges", "models/marts/fct_charges.sql"
MARTS = "models/marts/_marts.yml"


def rename(books, sql=FILES[FEES_SQL]):
    write(books.folder, {FEES_SQL: None, CHARGES_SQL: sql})
    books.write(MARTS, "fct_fees", "fct_charges")


def build(books, table, rate):
    books.execute(BUILD_FEES.format(rate).replace("fct_fees", table))


def test_a_closed_period_follows_a_new_name_for_the_same_table(closed):
    rename(closed, "{{ config(alias='fct_fees') }}" + FILES[FEES_SQL])
    closed.write(*RATE)
    found = closed.run("fct_charges", exit_code=1)["found"]
    assert f"certify reopen {MONTH} fct_fees " in found["restatement"]["remedy"]
    commit(closed.folder, "FIN-3: Rename")
    assert closed.models("verify").keys() == {CHARGES, KEPT}


def test_a_new_name_and_a_new_table_hide_no_restatement(closed):
    rename(closed, "select day, client_id, amount / 20 as fee_usd from {{ ref('stg_sales') }}")
    restated = closed.run("fct_charges", exit_code=1)["found"]["restatement"]
    assert "closed for fct_fees, whose place this model takes" in restated["message"]
    diff = closed.answer("diff", "--base", "main")
    [moved] = diff["models"]
    assert (moved["outcome"], moved["closed_periods"], diff["weakened"]) == ("differs", [MONTH], [])

    commit(closed.folder, "FIN-3: Rename")
    assert closed.models("verify")[CHARGES]["state"] == "closed"  # its table is not built yet
    build(closed, "fct_charges", 0.05)
    assert closed.models("verify", exit_code=1)[CHARGES]["changed_columns"] == ["fee_usd"]


def test_a_rename_that_keeps_the_figures_is_certified_and_the_old_table_may_go(closed, tmp_path):
    with GitHub() as github:
        runner = Runner(closed.folder, tmp_path, github)
        rename(closed)
        commit(closed.folder, "FIN-3: Rename")
        done = runner.command("--sandbox")
    assert done.exit_code == 0 and "restates" not in runner.summary, done.stdout

    git(closed.folder, "branch", "--force", "main")
    closed.execute("alter table fct_fees rename to fct_charges")
    result = closed.run("fct_charges")
    assert (result["verdict"], result["claims"]["closed_periods"]) == ("certified", "held")
    assert closed.models("verify")[CHARGES]["state"] == "closed"


def test_a_model_is_known_by_its_sql_when_its_period_column_is_renamed_too(closed):
    rename(closed, FILES[FEES_SQL].replace("day,", "day as booked,"))
    (closed.folder / MARTS).write_text(
        (closed.folder / MARTS)
        .read_text()
        .replace(" day]", " booked]", 1)
        .replace(": day,", ": booked,", 1)
    )
    restated = closed.run("fct_charges", exit_code=1)["found"]["restatement"]
    assert "no date column `day`" in restated["message"] and not restated.get("evidence")


def test_verify_does_not_rest_on_the_table_that_a_model_has_left(closed):
    closed.commit(FEES_SQL, "select", "{{ config(alias='fees') }} select")
    build(closed, "fees", 0.03)
    assert "set `production.database`" in closed.models("verify", exit_code=3)[FEES]["reason"]
    closed.commit(POLICY, "", "  production: {database: prod.duckdb}\n")
    assert closed.models("verify", exit_code=1)[FEES]["state"] == "changed"


def test_another_model_cannot_take_over_the_closed_table(closed):
    other = "{{ config(alias='fct_fees') }}" + FILES[FEES_SQL].replace("amount *", "2 * amount *")
    closed.write(FEES_SQL, "select", "{{ config(alias='old_fees') }} select")
    closed.write("models/marts/fct_kept.sql", FILES["models/marts/fct_kept.sql"], other)
    closed.write(MARTS, "name: amount", "name: fee_usd")
    found = closed.run("fct_kept", exit_code=1)["gate"]["findings"]
    assert any(
        f"reopen {MONTH} fct_fees " in f["remedy"] for f in found if f["rule"] == "restatement"
    )


def test_a_pull_request_cannot_retire_a_closed_model_and_verify_says_that_it_is_gone(
    closed, tmp_path
):
    unrelated = {"models/marts/fct_days.sql": "select distinct day from {{ ref('stg_sales') }}"}
    closed.write(FEES_SQL, "select", "{{ config(enabled=false) }} select")
    closed.write(POLICY, "models/marts/**", "models/marts/fct_d*")
    with GitHub() as github:
        runner = Runner(closed.folder, tmp_path, github)
        commit(closed.folder, "FIN-4: Retire", unrelated)
        done = runner.command("--sandbox")
    assert done.exit_code == 1 and done.stdout.count("::error title=restatement") == 2

    git(closed.folder, "branch", "--force", "main")
    models = closed.models("verify")
    assert {m["state"] for m in models.values()} == {"closed"} and models.keys() == {FEES, KEPT}
    assert "no certification checks" in models[FEES]["reason"]
