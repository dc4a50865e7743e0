"""The branch whose head is certified, and where that head is now."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from filelock import FileLock

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy import POLICY_FILE, parse_policy
from certification_pipeline.project import seal
from certification_pipeline.project.git import GitError, Repository
from certification_pipeline.reasons import Reason
from certification_pipeline.settings import Settings

_LOOK_SECONDS = 20
_FETCH_SECONDS = 900
_TRUNKS = ("origin/main", "main", "origin/HEAD", "origin/master", "master", "HEAD")


@dataclass(frozen=True)
class Origin:
    repository: Repository
    """The user's own, or with `--repo` a bare copy in the state folder."""
    url: str | None = field(default=None, repr=False)
    """What `--repo` names."""

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        """None where the project is not in git."""
        if not settings.repo:
            repository = Repository.holding(settings.project_home)
            return cls(repository) if repository else None
        folder = PurePosixPath(settings.project_dir.as_posix())
        if folder.is_absolute() or ".." in folder.parts:
            raise InputError("With --repo, --project-dir is a folder of that repository.")
        url = str(Path(settings.repo).resolve()) if Path(settings.repo).exists() else settings.repo
        copy = (
            settings.make_state_dir()
            / "repositories"
            / hashlib.sha256(url.encode()).hexdigest()[:16]
        )
        copy.mkdir(parents=True, exist_ok=True)
        return cls(Repository(copy, f"{folder}/" if folder.parts else "", is_bare=True), url)

    def branch(self) -> str:
        """Read from the trunk's policy, so that a branch cannot appoint itself."""
        if self.url:
            self._update_copy(self.url)
        for trunk in _TRUNKS:
            with suppress(InputError):
                if policy := self.repository.read(trunk, POLICY_FILE):
                    return parse_policy(policy).branch
        # No policy can be read, so a broken one is still found on the likeliest branch.
        for trunk in _TRUNKS:
            if name := self.repository.ask("rev-parse", "--abbrev-ref", "--verify", trunk):
                return name.removeprefix("origin/")
        return "main"

    def head(self, branch: str) -> str:
        """The remote's, where there is one. The commit itself is not fetched."""
        ref = f"refs/heads/{branch}"
        if remote := self._remote(branch):
            listed = self._from_remote("ls-remote", "--", remote, ref, timeout=_LOOK_SECONDS)
            commit = next((line.split()[0] for line in listed if line.endswith(f"\t{ref}")), None)
        else:
            commit = self.repository.resolve(ref)
        if not commit:
            where = "remote" if remote else "repository"
            raise Inconclusive(Reason.NO_BRANCH, f"The {where} has no branch `{branch}`.")
        return commit

    def fetch(self, branch: str, commit: str) -> None:
        """Make sure that the commit is here. None of the user's refs moves."""
        remote = self._remote(branch)
        if remote and not self.repository.resolve(commit):
            self._fetch("--refmap=", "--", remote, f"refs/heads/{branch}")
        if not self.repository.resolve(commit):
            raise Inconclusive(
                Reason.COMMIT_MISSING, f"Commit {commit[:7]} is no longer on `{branch}`."
            )

    def _remote(self, branch: str) -> str | None:
        if self.url:
            return self.url
        remotes = self.repository.text("remote").split()
        tracked = self.repository.ask("config", f"branch.{branch}.remote") if remotes else None
        return next((name for name in (tracked, "origin", *remotes) if name in remotes), None)

    def _update_copy(self, url: str) -> None:
        with FileLock(self.repository.root.with_suffix(".lock")):
            self._mend_copy()
            listed = self._from_remote(
                "ls-remote", "--symref", "--", url, "HEAD", timeout=_LOOK_SECONDS
            )
            self._fetch("--prune", "--", url, "+refs/heads/*:refs/remotes/origin/*")
            if listed and listed[0].startswith("ref: "):
                default = listed[0].split()[1].replace("refs/heads/", "refs/remotes/origin/", 1)
                self.repository.run("symbolic-ref", "refs/remotes/origin/HEAD", default)
            seal.put(self.repository.root, seal.of_listing)

    def _mend_copy(self) -> None:
        """Whoever was killed, or whatever else has touched it, it is only a cache."""
        copy = self.repository
        if seal.holds(copy.root, seal.of_listing):
            return
        for stale in list(copy.root.rglob("*.lock")):
            stale.unlink()
        if copy.ask("fsck", "--no-dangling") is None:
            shutil.rmtree(copy.root)
            copy.root.mkdir()
        copy.run("init", "--bare", "--quiet")
        copy.run("config", "gc.autoDetach", "false")  # so no lock of git's outlives ours

    def _fetch(self, *arguments: str) -> None:
        quietly = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        self._from_remote("fetch", *quietly, *arguments, timeout=_FETCH_SECONDS)

    def _from_remote(self, *arguments: str, timeout: float) -> list[str]:
        try:
            return self.repository.text(*arguments, timeout=timeout).splitlines()
        except GitError as error:
            raise Inconclusive(
                Reason.REMOTE_UNREACHABLE, f"Cannot reach the remote. {error}"
            ) from error
