"""The pull request, from the event file. Its text never passes through a shell."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from certification_pipeline.errors import InputError
from certification_pipeline.project.git import Repository


@dataclass(frozen=True)
class PullRequest:
    base_branch: str
    base_commit: str
    head_commit: str
    number: int | None = None
    """None in a merge queue."""
    title: str | None = None
    is_fork: bool = False
    is_private: bool = False
    """Whether the event says that its repository is."""

    @classmethod
    def load(cls, environ: Mapping[str, str]) -> Self:
        name, path = environ.get("GITHUB_EVENT_NAME"), environ.get("GITHUB_EVENT_PATH")
        if name == "pull_request_target":
            raise InputError(
                "Use the `pull_request` event. Compiling runs the pull request's macros, "
                "and `pull_request_target` would hand them your secrets."
            )
        if name not in ("pull_request", "merge_group") or not path:
            raise InputError(
                "This command runs on GitHub's `pull_request` and `merge_group` events. "
                "Elsewhere, use `certify check --changed-since REF`."
            )
        try:
            event = json.loads(Path(path).read_bytes())
            pull = (cls._opened if name == "pull_request" else cls._queued)(event[name])
            return replace(pull, is_private=event.get("repository", {}).get("private") is True)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} holds no `{name}` event: {error!r}.") from error

    @classmethod
    def _opened(cls, event: Any) -> Self:
        base, head = event["base"], event["head"]
        is_fork = not head["repo"] or head["repo"]["id"] != base["repo"]["id"]
        return cls(base["ref"], base["sha"], head["sha"], event["number"], event["title"], is_fork)

    @classmethod
    def _queued(cls, event: Any) -> Self:
        branch = event["base_ref"].removeprefix("refs/heads/")
        title = event["head_commit"]["message"]
        return cls(branch, event["base_sha"], event["head_sha"], title=title)

    def base_in(self, repository: Repository) -> str:
        """The base branch's head, which may have moved on since the event."""
        base = repository.resolve(f"refs/remotes/origin/{self.base_branch}")
        base = base or repository.resolve(self.base_commit)
        if not base or repository.text("rev-parse", "--is-shallow-repository") == "true":
            raise InputError("The history is missing. Give actions/checkout `fetch-depth: 0`.")
        if repository.ask("merge-base", "--is-ancestor", self.head_commit, "HEAD") is None:
            raise InputError(
                f"The checkout lacks the pull request's head, {self.head_commit[:8]}. "
                "Leave the `ref` of actions/checkout unset."
            )
        return base
