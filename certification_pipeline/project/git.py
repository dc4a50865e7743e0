"""Runs `git`, without touching the user's index, refs or working tree."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.scratch import scratch_folder
from certification_pipeline.reasons import Reason

# A hook that runs us sets these for its own repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(Inconclusive):
    def __init__(self, reason: str) -> None:
        super().__init__(Reason.GIT_ERROR, re.sub(r"(://)[^/@\s]+@", r"\1", reason))


def git_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    return kept | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


@dataclass(frozen=True)
class Repository:
    root: Path
    """The top of the working tree, or a bare repository."""
    prefix: str = ""
    """The dbt project's folder in it: empty, or ending in a slash."""
    is_bare: bool = False

    @classmethod
    def holding(cls, project_dir: Path) -> Self | None:
        try:
            answer = cls(project_dir).text("rev-parse", "--show-toplevel", "--show-prefix")
        except GitError as error:
            if "dubious ownership" in error.reason:
                raise
            return None
        top, _, prefix = answer.partition("\n")
        return cls(Path(top), prefix)

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
    ) -> bytes:
        # Under `safe.bareRepository=explicit`, git does not look for one in the working folder.
        named = {"GIT_DIR": str(self.root)} if self.is_bare else {}
        try:
            done = subprocess.run(
                ["git", "--literal-pathspecs", *arguments],
                cwd=self.root,
                input=stdin,
                capture_output=True,
                timeout=timeout,
                env=git_environment() | named | dict(env or {}),
            )
        except subprocess.TimeoutExpired as error:
            raise GitError(f"`git {arguments[0]}` gave no answer in {timeout} s.") from error
        except OSError as error:
            raise GitError(f"Cannot run git: {error.strerror}.") from error
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise GitError(f"`git {arguments[0]}` failed: {said}")
        return done.stdout

    def text(self, *arguments: str, timeout: float | None = None) -> str:
        return self.run(*arguments, timeout=timeout).decode(errors="replace").strip()

    def ask(self, *arguments: str) -> str | None:
        """The answer to a question that git says no to by failing."""
        try:
            return self.text(*arguments)
        except GitError:
            return None

    def resolve(self, revision: str) -> str | None:
        """The commit that a revision names, if it is here."""
        return self.ask("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def read(self, commit: str, path: str) -> bytes | None:
        """A file of the dbt project at a commit."""
        try:
            return self.run("cat-file", "blob", f"{commit}:{self.prefix}{path}")
        except GitError:
            return None

    def export(self, commit: str, files: Iterable[str], destination: Path) -> None:
        """Write files of a commit, named from the repository's top, under `destination`."""
        # `git archive` would obey export-ignore, and so could leave out a model's tests.
        with scratch_folder() as scratch:
            env = {
                "GIT_INDEX_FILE": f"{scratch}/index",
                "GIT_WORK_TREE": str(destination),
                "GIT_LFS_SKIP_SMUDGE": "1",
            }
            names = b"".join(os.fsencode(file) + b"\0" for file in files)
            self.run("read-tree", "--no-sparse-checkout", commit, env=env)
            self.run("checkout-index", "--force", "--stdin", "-z", stdin=names, env=env)
