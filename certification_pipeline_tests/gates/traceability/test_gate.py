"""Which commits need a ticket, in real repositories."""

import re
import subprocess

import pytest

from certification_pipeline.gates.traceability import check_models
from certification_pipeline.policy import Policy
from certification_pipeline.project.git import Repository
from certification_pipeline_tests import shop
from certification_pipeline_tests.shop import (
    CLIENTS,
    CLIENTS_SQL,
    MACROS,
    ORDERS,
    ORDERS_SQL,
    POLICY,
    PROJECT,
    YAML,
    edit,
)
from certification_pipeline_tests.support import commit, git, write


class Repo:
    def __init__(self, folder, message="FIN-1: Start", files=shop.FILES):
        self.folder = folder
        self.first = commit(folder, message, files)

    def change(self, message, path=ORDERS_SQL, old="", new="-- more\n"):
        return commit(self.folder, message, edit(self.folder, path, old, new))

    def git(self, *arguments):
        return git(self.folder, *arguments)

    def merge(self, branch, message):
        self.git("merge", "--no-ff", "--message", message, branch)
        return self.git("rev-parse", "HEAD")

    def trace(self, since=None, model=ORDERS, title=None, **settings):
        project, repository = shop.project_at(self.folder), Repository.holding(self.folder)
        policy = Policy(applies_to=("**",), traceability=settings)
        models, tip = [project.models[ORDERS], project.models[CLIENTS]], repository.resolve("HEAD")
        return check_models(project, models, policy, repository, tip, {model: since}, title)[model]

    def untraced(self, *arguments, **options):
        result = self.trace(*arguments, **options)
        assert result.status == ("failed" if result.findings else "passed"), result
        return [finding.name for finding in result.findings]


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "shop")


def test_every_commit_since_the_last_certified_one_needs_a_ticket(repo):
    certified = repo.change("before")
    one = repo.change("one")
    repo.change("FIN-2: two")
    three = repo.change("three")
    assert repo.untraced(certified) == [three, one]
    assert repo.trace(certified).findings[0].path == ORDERS_SQL


def test_no_commits_is_a_pass_and_uncommitted_edits_need_no_ticket(repo):
    certified = repo.change("untraced")
    write(repo.folder, edit(repo.folder, ORDERS_SQL, "", "-- not committed"))
    assert repo.untraced(certified) == []


def test_a_change_and_its_revert_both_need_one(repo):
    made = repo.change("try")
    assert repo.untraced(repo.first) == [made]
    undone = repo.change("undo", old="-- more\n", new="")
    assert repo.untraced(repo.first) == [undone, made]


@pytest.mark.parametrize(
    ("path", "own", "neighbours"),
    [
        (YAML, ("[positive]", "[not_null]"), ("Clients.", "Buyers.")),
        (MACROS, ("* 100", "* 10"), ('var("region")', 'var("region") | upper')),
        (PROJECT, ("rate: 2", "rate: 3"), ("north", "south")),
    ],
)
def test_in_a_shared_file_only_its_own_part_counts(repo, path, own, neighbours):
    ours, theirs = repo.change("ours", path, *own), repo.change("theirs", path, *neighbours)
    assert repo.untraced(repo.first) == [ours]
    assert repo.untraced(repo.first, CLIENTS) == [theirs]


def test_deleting_a_test_and_loosening_the_policy_need_one(repo):
    deleted = commit(repo.folder, "drop", {"tests/no_huge_orders.sql": None})
    loosened = repo.change("loosen", POLICY, "contract: off", "contract: off, owner: off")
    assert repo.untraced(repo.first) == [loosened, deleted]


def test_a_macro_counts_for_as_long_as_it_was_used(repo):
    while_used = repo.change("while used", MACROS, "1 = 1", "2 = 2")
    repo.change("FIN-2: stop using it", ORDERS_SQL, "{{ rarely() }}", "true")
    repo.change("afterwards", MACROS, "2 = 2", "3 = 3")
    assert repo.untraced(repo.first) == [while_used]


def test_a_rename_is_followed(tmp_path):
    old = "models/marts/orders.sql"
    repo = Repo(tmp_path, files={k.replace(ORDERS_SQL, old): v for k, v in shop.FILES.items()})
    untraced = repo.change("under its old name", old)
    repo.git("mv", old, ORDERS_SQL)
    commit(repo.folder, "FIN-2: rename")
    assert repo.untraced() == [untraced]


def test_a_project_that_moves_into_a_folder_keeps_its_history(repo):
    untraced = repo.change("at the top")
    (repo.folder / "dbt").mkdir()
    repo.git("mv", *{path.split("/")[0] for path in shop.FILES}, "dbt")
    commit(repo.folder, "move it all")
    repo.folder /= "dbt"
    assert repo.untraced() == [untraced]


@pytest.mark.parametrize("message", ["Merge FIN-2", "Merge"])
def test_a_merges_ticket_counts_for_what_it_brought_in_and_no_more(repo, message):
    repo.git("switch", "--create", "side")
    brought = repo.change("on the side")
    repo.git("switch", "main")
    on_main = repo.change("on main", MACROS, "* 100", "* 10")
    repo.merge("side", message)
    assert set(repo.untraced(repo.first)) == {on_main} | (
        {brought} if message == "Merge" else set()
    )


def test_a_branch_that_merges_main_in_lends_it_no_ticket(repo):
    repo.git("branch", "side")
    on_main = repo.change("on main")
    repo.git("switch", "side")
    repo.merge("main", "FIN-2: catch up")
    repo.git("switch", "main")
    repo.merge("side", "FIN-2: merge")
    assert repo.untraced(repo.first) == [on_main]


def test_an_edit_hidden_in_a_merge_needs_one(repo):
    repo.git("switch", "--create", "side")
    repo.change("FIN-2: clients", CLIENTS_SQL)
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "--no-commit", "side")
    merge = repo.change("Merge")
    assert repo.untraced(repo.first) == [merge]
    assert repo.untraced(repo.first, CLIENTS) == []


def test_the_findings_command_links_the_commit_once_it_has_a_ticket(repo):
    untraced = repo.change("oops")
    (command,) = re.findall("`(git .*)`", repo.trace(repo.first).findings[0].remedy)
    subprocess.run(command, shell=True, cwd=repo.folder, check=True)
    assert repo.untraced(repo.first) == [untraced]
    subprocess.run(command.replace("TICKET", "FIN-7"), shell=True, cwd=repo.folder, check=True)
    (traced,) = repo.trace(repo.first).commits
    assert (traced.tickets, traced.via) == (("FIN-7",), repo.git("rev-parse", "HEAD"))


def test_a_pull_requests_title_counts_for_its_commits(repo):
    untraced = repo.change("wip")
    assert repo.untraced(repo.first, title="FIN-3: Fees") == []
    assert repo.untraced(repo.first, title="Use UTF-8") == [untraced]


def test_with_no_certified_run_it_starts_at_the_baseline_else_the_models_first_commit(tmp_path):
    repo = Repo(tmp_path, "before it", {k: v for k, v in shop.FILES.items() if k != ORDERS_SQL})
    added = commit(repo.folder, "add it", {ORDERS_SQL: shop.FILES[ORDERS_SQL]})
    repo.git("tag", "adopted")
    later = repo.change("later")
    assert repo.untraced() == [later, added]
    assert repo.untraced(baseline=added[:8]) == repo.untraced(baseline="adopted") == [later]
    assert repo.untraced(added, baseline=later) == [later]
    for baseline in ("main", "HEAD", "0123abc"):
        assert repo.trace(baseline=baseline).reason_code == "baseline_not_found"


def test_a_shallow_clone_is_inconclusive_and_says_how_to_deepen_it(repo, tmp_path):
    repo.change("untraced")
    repo.change("FIN-2")
    git(tmp_path, "clone", "--depth=1", repo.folder.as_uri(), "shallow")
    repo.folder = tmp_path / "shallow"
    assert repo.trace().status == "inconclusive"
    assert "git fetch --unshallow" in repo.trace().reason


def test_after_rewritten_history_it_starts_at_the_merge_base(repo):
    base = repo.change("old and excused")
    certified = repo.change("FIN-2: certified")
    repo.git("reset", "--hard", base)
    rewritten = repo.change("rewritten", new="-- other\n")
    assert repo.untraced(certified) == [rewritten]
    assert repo.untraced("f" * 40) == [rewritten, base]


def test_an_edit_cannot_hide_in_a_file_that_was_broken_at_the_time(repo):
    repo.change("FIN-2: a slip", YAML, "Clients.", "[Clients.")
    hidden = repo.change("drop a test", YAML, "[positive]", "[]")
    repo.change("FIN-2: mend", YAML, "[Clients.", "Clients.")
    assert repo.untraced(repo.first) == [hidden]


def test_a_users_git_settings_change_nothing(repo):
    untraced = repo.change("untraced \x1b[31m")
    repo.git("notes", "add", "--message", "FIN-9")
    for setting in ("color.ui=always", "diff.renames=copies", "log.showRoot=false"):
        repo.git("config", *setting.split("="))
    assert repo.untraced() == [untraced]
    assert "\x1b" not in "".join(repo.trace().findings[0].evidence)
