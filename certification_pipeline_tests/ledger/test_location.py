"""Where the default ledger is, and that it is not lost on the way."""

import shutil
import stat
from pathlib import Path

import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.ledger import Ledger, LedgerView
from certification_pipeline.settings import Settings
from certification_pipeline_tests.support import commit, git, write

RELEASED = Path(__file__).parents[1] / "released" / "ledger.db"
PROJECT = {"dbt_project.yml": "name: shop\n"}


@pytest.fixture
def repository(tmp_path):
    commit(tmp_path / "clone", "Start", {"shop/dbt_project.yml": "name: shop\n"})
    return tmp_path / "clone"


def hold(folder):
    with Ledger.of(Settings(project_dir=folder)) as ledger:
        ledger.hold("model.shop.fct_fees", "ann", "Month end.")
        return Path(ledger.name.removeprefix("sqlite:///"))


def held(folder):
    with LedgerView.of(Settings(project_dir=folder)) as ledger:
        return [state.name for state in ledger.states().values() if state.label.hold]


def put_a_released_ledger_in(folder):
    write(folder, {".certify/.gitignore": "*\n"})
    return Path(shutil.copy(RELEASED, folder / ".certify"))


def test_it_outlives_a_clean_and_a_move_and_is_shared_by_worktrees(repository, tmp_path):
    file = hold(repository / "shop")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    git(repository, "clean", "-xdff")
    git(repository, "worktree", "add", tmp_path / "other")
    assert held(repository / "shop") == held(tmp_path / "other/shop") == ["fct_fees"]
    assert held(write(repository / "second", PROJECT)) == []
    git(repository, "mv", "shop", "moved")
    assert held(repository / "moved") == ["fct_fees"]


def test_a_released_ledger_is_moved_whole_even_from_another_worktree(repository, tmp_path):
    old = put_a_released_ledger_in(repository / "shop")
    git(repository, "worktree", "add", tmp_path / "other")
    assert held(tmp_path / "other/shop") == ["fct_fees"]
    assert (repository / ".git/certify/shop/ledger.db").read_bytes() == RELEASED.read_bytes()
    with pytest.raises(InputError, match="It was moved to"):
        Ledger(f"sqlite:///{old}")


def test_a_second_ledger_is_neither_dropped_nor_ignored(repository):
    hold(repository / "shop")
    put_a_released_ledger_in(repository / "shop")
    with pytest.raises(InputError, match="two ledgers"):
        held(repository / "shop")


def test_a_reader_leaves_no_ledger_behind(repository):
    assert held(repository / "shop") == []
    assert not list(repository.rglob("ledger.db*"))


@pytest.mark.parametrize("name", ["Finance%20Models", "team #1", "what?"])
@pytest.mark.parametrize("in_git", [True, False])
def test_a_folders_name_is_not_read_as_a_url(tmp_path, name, in_git):
    folder = write(tmp_path / name, PROJECT)
    (tmp_path / "Finance Models").mkdir()
    if in_git:
        commit(folder, "Start")
    assert hold(folder).is_relative_to(folder)
    assert held(folder) == ["fct_fees"]


def test_a_url_with_escapes_and_options_still_names_its_file(tmp_path):
    (tmp_path / "Finance Models").mkdir()
    Ledger(f"sqlite:///{tmp_path}/Finance%20Models/ledger.db?timeout=5").close()
    assert (tmp_path / "Finance Models/ledger.db").exists()
