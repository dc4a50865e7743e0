"""Commits that change what a model reads, that first change it, and that retire it."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from certification_pipeline.gates.traceability import check_models, check_retired, first_changes
from certification_pipeline.policy import Policy
from certification_pipeline.project.git import Repository
from certification_pipeline_tests.gates.traceability import bank
from certification_pipeline_tests.gates.traceability.bank import (
    ACCOUNTS,
    FEES,
    FEES_SQL,
    MACROS,
    MARTS,
    POLICY,
    PROJECT,
    RATES_CSV,
    SNAPSHOT_SQL,
    STAGING_SQL,
    STAGING_YAML,
    V1,
    V2,
)
from certification_pipeline_tests.shop import edit
from certification_pipeline_tests.support import commit, git, write

BELOW_FEES = {FEES, V1, V2}
ACCOUNTS_SQL = "models/marts/dim_accounts.sql"


class Bank:
    def __init__(self, folder, files=bank.FILES):
        self.folder = folder
        self.first = commit(folder, "FIN-1: Start", files)
        self.repository = Repository.holding(folder)

    def change(self, message, path=FEES_SQL, old="", new="-- more\n"):
        return commit(self.folder, message, edit(self.folder, path, old, new))

    def marts(self):
        project = bank.project_at(self.folder)
        return project, project.under(["models/marts"])

    def trace(self, certified_at=None, base=None, **settings):
        project, models = self.marts()
        policy = Policy(applies_to=("**",), traceability=settings)
        certified = dict.fromkeys(project.models, certified_at or self.first)
        return check_models(project, models, policy, self.repository, "HEAD", certified, base=base)

    def untraced(self, *arguments, **options):
        return {
            key: [(finding.rule, finding.name, finding.path) for finding in result.findings]
            for key, result in self.trace(*arguments, **options).items()
            if result.status != "passed"
        }

    def first_changes(self):
        return first_changes(*self.marts(), self.repository, "HEAD", self.first)

    def retire(self, *, still_parsed=False, title=None):
        project = bank.project_at(self.folder)
        nodes = {key: node for key, node in project.nodes.items() if key != ACCOUNTS}
        return check_retired(
            project if still_parsed else replace(project, nodes=nodes),
            {ACCOUNTS: ACCOUNTS_SQL},
            Policy(applies_to=("**",)),
            *(self.repository, "HEAD", self.first, title),
        )[ACCOUNTS]


@pytest.fixture
def repo(tmp_path):
    return Bank(tmp_path / "bank")


@pytest.mark.parametrize(
    ("path", "old", "new", "below"),
    [
        (STAGING_SQL, "balance /", "2 * balance /", BELOW_FEES),
        (PROJECT, "days: 365", "days: 360", BELOW_FEES),
        (RATES_CSV, "0.02", "0.03", BELOW_FEES),
        ("seeds/tiers.csv", "1", "2", BELOW_FEES),  # which is read through `source()`
        ("functions/rounded.sql", "2", "0", BELOW_FEES),
        (SNAPSHOT_SQL, "select 1", "select 2", {ACCOUNTS}),
        (STAGING_YAML, "Balances.", "Sums.", set()),
        (POLICY, "", "  dbt: {vars: {days: 1}}", set()),
    ],
)
def test_a_change_to_an_ancestors_rows_needs_a_ticket(repo, path, old, new, below):
    made = repo.change("no ticket", path, old, new)
    assert repo.untraced() == {key: [("untraced_upstream", made, path)] for key in below}


def test_a_commit_is_found_once_and_only_in_the_models_own_range(repo):
    certified = repo.change("before the last certification", RATES_CSV, "0.02", "0.03")
    write(repo.folder, edit(repo.folder, STAGING_SQL, "", "-- more"))
    both = repo.change("both")
    assert repo.untraced(certified)[FEES] == [("untraced_commit", both, FEES_SQL)]
    assert repo.untraced(certified)[V1] == [("untraced_upstream", both, FEES_SQL)]


def test_the_policy_sets_the_severity_and_an_upstream_ticket_is_listed(repo):
    repo.change("FIN-2: rate", RATES_CSV, "0.02", "0.03")
    repo.change("no ticket", STAGING_SQL)
    warned, off = (repo.trace(upstream=level)[FEES] for level in ("warning", "off"))
    assert (warned.status, [f.severity for f in warned.findings]) == ("passed", ["warning"])
    assert [traced.tickets for traced in warned.commits] == [(), ("FIN-2",)]
    assert (off.findings, off.rules_off) == ((), ("untraced_upstream",))


def test_a_parent_that_was_deleted_since_counts_while_it_was_read(tmp_path):
    old = "models/staging/stg_old.sql"
    reading = {old: "select 1", ACCOUNTS_SQL: "from {{ ref('stg_old') }}"}
    repo = Bank(tmp_path, bank.FILES | reading)
    made = repo.change("while it was read", old)
    commit(tmp_path, "FIN-2: read another", {ACCOUNTS_SQL: bank.FILES[ACCOUNTS_SQL]})
    commit(tmp_path, "tidy up", {old: None})
    assert repo.untraced() == {ACCOUNTS: [("untraced_upstream", made, old)]}


def test_since_baseline_ignores_the_last_certification_but_not_a_pull_requests_base(repo):
    made = repo.change("no ticket", ACCOUNTS_SQL)
    assert repo.untraced(made) == repo.untraced(base=made, since="baseline") == {}
    assert repo.untraced(made, since="baseline") == {
        ACCOUNTS: [("untraced_commit", made, ACCOUNTS_SQL)]
    }


def test_a_rename_a_first_version_and_a_new_project_name_reopen_nothing_and_hide_nothing(tmp_path):
    """The files start with other names, and end as those that dbt parsed."""
    old, new = "models/marts/fees_report.sql", "models/marts/rpt_fees_v1.sql"
    renamed = bank.FILES[PROJECT].replace("name: bank", "name: old").replace("  bank:", "  old:")
    before = {path: text for path, text in bank.FILES.items() if path != new}
    repo = Bank(tmp_path, before | {old: "select 1\n", PROJECT: renamed})
    certified = commit(tmp_path, "excused", {old: "-- A report.\n" + bank.FILES[new]})
    edited = commit(tmp_path, "under its old name", {old: bank.FILES[new]})
    configured = repo.change("in the old project", PROJECT, "table}", "table, +a: 1}")
    commit(tmp_path, "FIN-2: rename", bank.FILES | {old: None})
    assert [name for _, name, _ in repo.untraced(certified)[V1]] == [configured, edited]


def test_an_edit_behind_a_link_needs_a_ticket(tmp_path):
    folder = write(tmp_path / "dbt", bank.FILES)
    write(tmp_path, {"shared/accounts.sql": bank.FILES[ACCOUNTS_SQL]})
    (folder / ACCOUNTS_SQL).unlink()
    (folder / ACCOUNTS_SQL).symlink_to("../../../shared/accounts.sql")
    repo = Bank(tmp_path, {})
    made = repo.change("no ticket", "shared/accounts.sql")
    repo.folder, repo.repository = folder, Repository.holding(folder)
    assert repo.untraced() == {ACCOUNTS: [("untraced_commit", made, ACCOUNTS_SQL)]}


def test_moving_a_submodule_on_needs_a_ticket(tmp_path):
    commit(tmp_path / "seeds", "Rates", {"rates.csv": "rate\n1\n"})
    repo = Bank(tmp_path)
    commit(tmp_path / "seeds", "Raise the rate")
    moved = commit(tmp_path, "no ticket")
    assert repo.untraced() == {key: [("untraced_upstream", moved, "seeds")] for key in BELOW_FEES}


def test_the_first_change_is_named_with_its_file_even_if_it_was_undone(repo, monkeypatch):
    repo.change("a parent", STAGING_SQL)
    repo.change("a slip", MARTS, "Fees.", "[Fees.")
    repo.change("mended", MARTS, "[Fees.", "Fees.")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-03-01T10:00:00+02:00")
    made = repo.change("try", MACROS, "analyze", "truncate")
    repo.change("undo", MACROS, "truncate", "analyze")
    commit(repo.folder, "notes", {"README.md": "Notes."})
    assert repo.first_changes() == {FEES: (made, MACROS, datetime(2026, 3, 1, 8, tzinfo=UTC))}


def test_a_branchs_change_reaches_the_head_with_its_merge(repo):
    git(repo.folder, "switch", "--create", "side")
    repo.change("try", ACCOUNTS_SQL)
    repo.change("undo", ACCOUNTS_SQL, "-- more\n", "")
    repo.change("keep")
    git(repo.folder, "switch", "main")
    git(repo.folder, "merge", "--no-ff", "--message", "Merge", "side")
    found = {key: change[:2] for key, change in repo.first_changes().items()}
    assert found == {FEES: (git(repo.folder, "rev-parse", "HEAD"), FEES_SQL)}


RETIREMENTS = {
    "deleted": (ACCOUNTS_SQL, None, None),
    "disabled in its SQL": (ACCOUNTS_SQL, "", "{{ config(enabled=false) }}"),
    "disabled in its entry": (MARTS, "{contract:", "{enabled: false, contract:"),
    "disabled in the project": (PROJECT, "table}", "table, dim_accounts: {+enabled: false}}"),
    "made ephemeral": (MARTS, "{contract:", "{materialized: ephemeral, contract:"),
    "left out of the policy": (POLICY, "marts/**", "marts/fct_*"),
}


@pytest.mark.parametrize("how", RETIREMENTS)
def test_the_commit_that_retires_a_model_needs_a_ticket(repo, how):
    path, old, new = RETIREMENTS[how]
    repo.change("FIN-2: an earlier edit", ACCOUNTS_SQL)
    retired = commit(
        repo.folder, how, {path: None} if old is None else edit(repo.folder, path, old, new)
    )
    repo.change("FIN-3: all models", MACROS, "select 1", "select 2")
    repo.change("FIN-4: the policy", POLICY, "20", "21")
    options = {"still_parsed": how in ("made ephemeral", "left out of the policy")}

    (finding,) = repo.retire(**options).findings
    assert (finding.rule, finding.name, finding.path) == ("untraced_commit", retired, path)
    assert "retired this model" in finding.message
    result = repo.retire(**options, title="FIN-9")
    assert result.status == "passed"
    assert [(traced.commit, traced.tickets) for traced in result.commits] == [(retired, ("FIN-9",))]


def test_a_var_can_retire_a_model(tmp_path):
    switch = {ACCOUNTS_SQL: "{{ config(enabled=var('days') > 360) }} select 1"}
    repo = Bank(tmp_path, bank.FILES | switch)
    retired = repo.change("no ticket", PROJECT, "365", "360")
    assert [finding.name for finding in repo.retire().findings] == [retired]


def test_a_retirement_that_is_not_committed_needs_no_ticket_yet(repo):
    write(repo.folder, {ACCOUNTS_SQL: None})
    assert (repo.retire().status, repo.retire().commits) == ("passed", ())
