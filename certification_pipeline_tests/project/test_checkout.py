"""Whatever dbt would read is in the scratch copy, or the run says what is missing."""

import hashlib
import shutil
from uuid import uuid4

import pytest

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.checkout import copy_working_tree, export_commit
from certification_pipeline.project.git import Repository
from certification_pipeline.project.layout import Layout
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.packages import install_packages
from certification_pipeline.settings import Settings
from certification_pipeline_tests.support import commit, git, write

TEST = "select 1\n"
OID = hashlib.sha256(TEST.encode()).hexdigest()
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{OID}\nsize 9\n"


@pytest.fixture
def top(tmp_path):
    """A repository with the dbt project in a folder."""
    return write(
        tmp_path / "team #1?", {"dbt/dbt_project.yml": "name: shop", "dbt/models/a.sql": ""}
    )


def exported(top):
    head = commit(top, "All of it")
    return export_commit(Repository.holding(top / "dbt"), head, top.parent / uuid4().hex).root


def copied(top):
    commit(top, "All of it")
    return copy_working_tree(top / "dbt", top.parent / uuid4().hex).root


def add_submodule(top, path, files):
    source = top.parent / uuid4().hex
    commit(source, "Shared", files)
    commit(top, "Before it")
    git(top, "-c", "protocol.file.allow=always", "submodule", "add", source, path)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def is_missing(read, top, name):
    with pytest.raises(Inconclusive) as raised:
        read(top)
    return raised.value.code == "source_missing" and name in raised.value.reason


either_way = pytest.mark.parametrize("read", [exported, copied])


@either_way
def test_submodules_links_and_ignored_exports_are_read(top, read):
    write(top, {".gitattributes": "*.sql export-ignore", "shared/macros/m.sql": TEST})
    write(top, {"shared/second.sql": TEST, "dbt/packages.yml": "packages: [local: ../vendor/p]"})
    link(top / "dbt/macros", "../shared/macros")
    link(top / "shared/first.sql", "second.sql")
    link(top / "dbt/models/b.sql", "../../shared/first.sql")
    link(top / "dbt/models/c.sql", "../../library/c.sql")
    add_submodule(top, "dbt/tests/shared", {"t.sql": TEST})
    add_submodule(top, "library", {"c.sql": TEST})
    add_submodule(top, "vendor", {"p/dbt_project.yml": "name: p", "p/tests/t.sql": TEST})
    root = read(top)
    paths = ["macros/m", "models/b", "models/c", "tests/shared/t", "../vendor/p/tests/t"]
    assert {(root / f"{path}.sql").read_text() for path in paths} == {TEST}


@either_way
def test_a_submodule_that_is_not_here_matters_only_if_dbt_reads_it(top, read):
    for path in ("dbt/theme", "dbt/tests/shared"):
        add_submodule(top, path, {"t.sql": path})
    commit(top, "Both")
    git(top, "submodule", "deinit", "dbt/theme")
    assert (read(top) / "tests/shared/t.sql").exists()
    git(top, "submodule", "deinit", "dbt/tests/shared")
    assert is_missing(read, top, "the submodule tests/shared")


@either_way
@pytest.mark.parametrize("path", ["tests", "tests/t.sql", "vars.yml"])
def test_a_broken_link_is_named(top, read, path):
    link(top / "dbt" / path, "nowhere")
    assert is_missing(read, top, path)


@pytest.mark.parametrize("way", ["relative link", "full link", "test-paths"])
def test_what_lies_outside_the_repository_is_read_only_in_a_rehearsal(top, way):
    outside = write(top.parent / "outside", {"t.sql": TEST})
    if way == "test-paths":
        write(top, {"dbt/dbt_project.yml": "{name: shop, test-paths: [../../outside]}"})
    else:
        link(top / "dbt/tests", outside if way == "full link" else "../../outside")
    folder = "../../outside" if way == "test-paths" else "tests"
    assert is_missing(exported, top, folder)
    assert (copied(top) / folder / "t.sql").read_text() == TEST


@either_way
def test_as_in_dbt_a_link_to_a_folder_is_not_followed_inside_a_source_folder(top, read):
    link(top / "dbt/models/again", ".")
    assert [path.name for path in (read(top) / "models").rglob("*.sql")] == ["a.sql"]


def test_an_lfs_pointer_is_never_taken_for_the_file(top):
    write(top, {"dbt/seeds/rates.csv": POINTER, "dbt/logo.png": POINTER.replace(OID, "0" * 64)})
    assert is_missing(exported, top, "seeds/rates.csv")
    assert is_missing(copied, top, "seeds/rates.csv")
    write(top, {f".git/lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}": TEST})
    assert (exported(top) / "seeds/rates.csv").read_text() == TEST


def spoil(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.chmod(0o600)
    path.write_bytes(content)


COPY_DAMAGE = {
    "a stale lock": lambda copy: write(
        copy, {"refs/remotes/origin/main.lock": "", "config.lock": ""}
    ),
    "a changed byte": lambda copy: [spoil(path) for path in copy.glob("objects/??/*")],
    "no objects": lambda copy: shutil.rmtree(copy / "objects"),
    "a broken config": lambda copy: write(copy, {"config": "[[["}),
}


@pytest.mark.parametrize("damage", COPY_DAMAGE)
def test_the_copy_of_a_repository_is_mended(top, tmp_path, monkeypatch, damage):
    config = write(tmp_path, {"gitconfig": "[safe]\nbareRepository = explicit"}) / "gitconfig"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    commit(top, "First")
    origin = Origin.of(
        Settings.load(repo=str(top), project_dir="dbt", state_dir=tmp_path / "state")
    )
    origin.branch()
    COPY_DAMAGE[damage](origin.repository.root)
    head = commit(top, "Second", {"dbt/tests/t.sql": TEST})
    assert origin.head(origin.branch()) == head
    root = export_commit(origin.repository, head, tmp_path / "out").root
    assert (root / "dbt_project.yml").read_text() == "name: shop"


@pytest.mark.parametrize("lost", ["package-lock.yml", "packages/p/macros/m.sql"])
def test_a_damaged_package_cache_is_rebuilt(tmp_path, lost):
    installs = []

    def install():
        files = {"dbt_project.yml": "name: shop", "packages.yml": "packages: [package: a/p]"}
        root = write(tmp_path / uuid4().hex, files)
        installed = {"package-lock.yml": "", "dbt_packages/p/macros/m.sql": TEST}
        deps = lambda: installs.append(write(root, installed))  # noqa: E731
        install_packages(Layout.read(root), tmp_path / "cache", deps)
        return (root / "dbt_packages/p/macros/m.sql").read_text()

    assert (install(), install(), len(installs)) == (TEST, TEST, 1)
    next((tmp_path / "cache").glob(f"*/{lost}")).unlink()
    assert (install(), install(), len(installs)) == (TEST, TEST, 2)
