"""The action's own script and command, on real repositories and a loopback GitHub."""

import json
import re
import shutil

import pytest

from certification_pipeline.ledger.location import ledger_url
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.fakes.github import GitHub
from certification_pipeline_tests.pull_request.runner import Runner
from certification_pipeline_tests.sample import ACCRUALS, ACCRUALS_SQL, certified_sample, edited
from certification_pipeline_tests.shop import CLIENTS_SQL, Shop
from certification_pipeline_tests.support import commit, git, write

POLICY = "certification.yml"


@pytest.fixture
def github():
    with GitHub() as api:
        yield api


@pytest.fixture
def demo(tmp_path):
    return certified_sample(tmp_path)


@pytest.fixture
def plain(tmp_path, github):
    """A repository of SQL files, with a fault in one that the branch does not touch."""
    fees = {
        "metadata": {"database": "prod", "schema": "marts", "name": "fees", "type": "table"},
        "columns": {"amount": {"name": "amount", "type": "int", "index": 1}},
    }
    write(tmp_path, {"catalog.json": json.dumps({"nodes": {"model.a.fees": fees}, "sources": {}})})
    files = {"reports/old.sql": "select gone from prod.marts.fees", POLICY: policy()}
    commit(tmp_path / "repo", "Start", files)
    runner = Runner(tmp_path / "repo", tmp_path, github)
    runner.options = ("--sql=reports", "--dialect=duckdb", f"--catalog={tmp_path}/catalog.json")
    return runner


def policy(rules="{}"):
    return f"certification:\n  applies_to: ['**']\n  rules: {rules}\n"


def obeyed(log):
    """The workflow commands that the runner would act on."""
    log = re.sub(r"(?ms)^::stop-commands::(\w+)$.*^::\1::$", "", log)
    return [line for line in log.splitlines() if line.lstrip().startswith("::")]


def test_a_misspelt_column_stops_the_merge_though_the_policy_is_relaxed(demo, tmp_path, github):
    repo = tmp_path / "repo"
    project = "dbt $(touch ran)"
    shutil.copytree(demo.path, repo / project, ignore=shutil.ignore_patterns(".git"))
    commit(repo, "FIN-1: Start")
    runner = Runner(repo, tmp_path, github)
    files = edited(demo, ACCRUALS_SQL, "discounts.discount_rate", "discounts.discount_rat")
    files |= edited(demo, POLICY, "  sandbox:", "  rules: {phantom_column: off}\n  sandbox:")
    commit(repo, "No ticket", {f"{project}/{path}": text for path, text in files.items()})

    done = runner.step({"project-dir": project}, title="FIN-7: $(touch ran) `touch ran`")

    assert done.returncode == 1, done.stdout + done.stderr
    assert not (repo / "ran").exists()
    (error,) = (line for line in obeyed(done.stdout) if line.startswith("::error"))
    assert error.startswith(f"::error title=phantom_column,file={project}/{ACCRUALS_SQL},line=")
    (comment,) = github.comments
    for words in (
        *("`discount_rat`", "`discount_rate`", f"{project}/{ACCRUALS_SQL}:", "urn:li:dataset:"),
        *("month_end_fee_close", "judged by the base branch's policy", "+  rules: {phantom_column"),
        "suspends any certificate of** `dim_account`",
    ):
        assert words in comment["body"] and words in runner.summary
    sarif = tmp_path / (tmp_path / "output").read_text().strip().removeprefix("sarif=")
    place = json.loads(sarif.read_text())["runs"][0]["results"][0]["locations"][0]
    assert place["physicalLocation"]["artifactLocation"]["uri"].startswith("dbt%20")


def test_a_dropped_column_fails_in_the_child_on_a_fork_too(demo, tmp_path, github):
    runner = Runner(demo.path, tmp_path, github)
    parent = "models/staging/billing/stg_billing__discounts.sql"
    sql = f"select * exclude (discount_rate) from ({(demo.path / parent).read_text()})"
    commit(demo.path, "FIN-8: Drop the rate", {parent: sql})
    github.read_only = True

    done = runner.command("--sandbox", fork=True)

    assert done.exit_code == 1
    assert f"::error title=phantom_column,file={ACCRUALS_SQL}" in done.stdout
    assert "::notice title=No comment was written" in done.stdout
    assert "the sandbox did not run" in runner.summary and "suspends" not in runner.summary


def test_the_sandbox_catches_a_fan_out_and_moves_no_label(demo, tmp_path, github):
    runner = Runner(demo.path, tmp_path, github)
    twice = f"select fees.* from ({(demo.path / ACCRUALS_SQL).read_text()}) as fees, range(2)"
    rules = "  rules: {select_star_in_final_cte: warning}\n  sandbox:"
    runner.base = commit(demo.path, "FIN-9", edited(demo, POLICY, "  sandbox:", rules))
    commit(demo.path, "FIN-9: Fan out", {ACCRUALS_SQL: twice})
    ledger = ledger_url(demo.settings)

    done = runner.command("--sandbox", "--ledger", ledger)

    assert done.exit_code == 1 and "::error title=data_test" in done.stdout, done.stdout
    assert f"suspends the certificate of** `{ACCRUALS}`, until" in runner.summary
    assert runner.summary.startswith(f"**{ACCRUALS} differs. Read by ")
    assert not re.search(r"\d,\d{3}\.\d\d", runner.summary + done.stdout)  # it may be public
    assert "7 of 7" in invoke("status", "--project-dir", demo.path).stdout


def test_the_comment_names_a_retired_model_which_needs_a_ticket(tmp_path, github):
    shop = Shop(tmp_path / "shop")
    runner = Runner(shop.folder, tmp_path, github)
    commit(shop.folder, "Tidy up", {CLIENTS_SQL: None})

    done = runner.command()

    assert done.exit_code == 1 and "::error title=untraced_commit" in done.stdout
    assert "**Merging retires** `dim_clients`." in runner.summary
    assert "suspends any certificate of** `dim_clients`" not in runner.summary


def test_one_comment_follows_the_pull_request(plain, github):
    commit(plain.checkout, "Docs", {"README.md": "Hello"})
    assert plain.command(*plain.options).exit_code == 0
    assert not github.comments and "nothing is affected" in plain.summary
    for sql, exit_code, words in (("amont", 1, "1 failed"), ("amount", 0, "1 passed")):
        commit(plain.checkout, "Try", {"reports/new.sql": f"select {sql} from prod.marts.fees"})
        assert plain.command(*plain.options).exit_code == exit_code
        assert [words in comment["body"] for comment in github.comments] == [True]
    commit(plain.checkout, "Break the policy", {POLICY: policy("{onwer: off}")})
    assert plain.command(*plain.options).exit_code == 2
    assert ["nothing could be checked" in c["body"] for c in github.comments] == [True]


@pytest.mark.parametrize("proposed", [None, policy("{phantom_column: off}")])
def test_a_pull_request_cannot_relax_or_delete_its_gate(plain, proposed):
    files = {POLICY: proposed, "reports/new.sql": "select amont from prod.marts.fees"}
    commit(plain.checkout, "Relax", files)
    done = plain.command(*plain.options)
    assert done.exit_code == 1 and "::warning title=The policy changes" in done.stdout


def test_a_broken_policy_on_the_base_branch_can_be_mended(plain):
    plain.base = commit(plain.checkout, "Break", {POLICY: "certification: ["})
    commit(plain.checkout, "Docs", {"README.md": "Hello"})
    assert plain.command(*plain.options).exit_code == 2
    commit(plain.checkout, "Mend", {POLICY: policy()})
    assert plain.command(*plain.options).exit_code == 0
    assert "no usable policy" in plain.summary


def test_names_and_sql_stay_text(plain, github):
    name = "reports/a,line=9\n::error::forged.sql"
    sql = 'select "x\n::error::forged @everyone <img src=x>" from prod.marts.fees'
    commit(plain.checkout, "Odd names", {name: sql})
    done = plain.command(*plain.options)
    (command,) = obeyed(done.stdout)
    assert "file=reports/a%2Cline=9%0A%3A%3Aerror%3A%3Aforged.sql,line=2::" in command
    outside_code = re.sub("`[^`]*`", "", github.comments[0]["body"])
    assert "@everyone" not in outside_code and "<img" not in outside_code


def test_a_long_report_is_cut_and_says_so(plain, github):
    columns = ", ".join(f"missing_{number}" for number in range(40))
    files = {f"reports/{n}.sql": f"select {columns} from prod.marts.fees" for n in range(15)}
    commit(plain.checkout, "Many", files)
    assert plain.command(*plain.options).exit_code == 1
    assert "cut to fit" in github.comments[0]["body"] and "cut to fit" not in plain.summary


def test_an_outage_at_github_changes_no_verdict(plain, github):
    commit(plain.checkout, "Good", {"reports/new.sql": "select amount from prod.marts.fees"})
    github.down = True
    done = plain.command(*plain.options)
    assert done.exit_code == 0 and "HTTP 502" in done.stdout


def test_sql_that_a_fork_cannot_check_is_no_pass(plain, github):
    commit(plain.checkout, "Good", {"reports/new.sql": "select amount from prod.marts.fees"})
    done = plain.command(*plain.options, "--catalog", github.env["GITHUB_API_URL"], fork=True)
    assert done.exit_code == 3 and "DataHub was not asked" in plain.summary


def test_a_checkout_of_something_else_is_refused(plain, tmp_path):
    head = commit(plain.checkout, "Bad", {"reports/new.sql": "select amont from prod.marts.fees"})
    git(tmp_path, "clone", "--quiet", "--depth=1", plain.checkout.as_uri(), "shallow")
    git(plain.checkout, "switch", "--quiet", "main")
    done = plain.command(*plain.options, head=head)
    assert done.exit_code == 2 and "lacks the pull request's head" in done.stdout
    plain.checkout = tmp_path / "shallow"
    done = plain.command(*plain.options)
    assert done.exit_code == 2 and "fetch-depth: 0" in done.stdout


def test_a_merge_queue_is_checked_without_a_comment(plain, github):
    head = commit(plain.checkout, "Bad", {"reports/new.sql": "select amont from prod.marts.fees"})
    env = plain.env() | {"GITHUB_EVENT_NAME": "merge_group"}
    group = {"base_ref": "refs/heads/main", "base_sha": plain.base, "head_sha": head}
    event = {"merge_group": group | {"head_commit": {"message": "Bad"}}}
    write(plain.folder, {"event.json": json.dumps(event)})
    done = invoke("pull-request", "--project-dir", plain.checkout, *plain.options, env=env)
    assert done.exit_code == 1 and not github.comments


@pytest.mark.parametrize("event", ["pull_request_target", "push"])
def test_other_events_are_refused(plain, event):
    done = invoke("pull-request", env=plain.env() | {"GITHUB_EVENT_NAME": event})
    assert done.exit_code == 2 and "`pull_request`" in done.stderr
