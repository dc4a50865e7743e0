"""Where each model's tracing starts, and which commits lie after that."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.git import Repository
from certification_pipeline.project.history import Commit
from certification_pipeline.reasons import Reason


class Start(NamedTuple):
    exempt: tuple[str, ...] | None
    """These commits and their ancestors need no ticket. None: start at the model's first."""
    note: str


def refuse_shallow(repository: Repository) -> None:
    if repository.text("rev-parse", "--is-shallow-repository") == "true":
        raise Inconclusive(
            Reason.SHALLOW_CLONE,
            "This clone is shallow, so commits may be missing. Run `git fetch --unshallow`, "
            "or in GitHub Actions give actions/checkout `fetch-depth: 0`.",
        )


def find_start(repository: Repository, tip: str, since: str | None, baseline: str | None) -> Start:
    if since and (bases := _merge_bases(repository, tip, since)):
        if bases[0].startswith(since):
            return Start(bases, f"Traced the commits after {since[:7]}.")
        return Start(
            bases,
            f"{since[:7]} is not in this history, which may have been rewritten. "
            f"Traced the commits after the merge base, {bases[0][:7]}.",
        )
    lost = f"{since[:7]} is gone from this repository, or unrelated to it. " if since else ""
    if baseline is None:
        return Start(None, f"{lost}Traced from the model's first commit.")
    # Never a branch, which would move along with the commits that it excuses.
    commit = baseline if re.fullmatch("[0-9a-fA-F]{4,64}", baseline) else None
    commit = repository.resolve(f"refs/tags/{baseline}") or commit
    if not commit or not (bases := _merge_bases(repository, tip, commit)):
        raise Inconclusive(
            Reason.BASELINE_NOT_FOUND,
            f"`traceability.baseline` is `{baseline}`, which is no commit id or tag in this "
            "history. Fetch it, or name another, in quotes.",
        )
    return Start(bases, f"{lost}Traced the commits after the baseline, {bases[0][:7]}.")


def exempt_for_all(repository: Repository, starts: Collection[Start]) -> list[str]:
    """Commits beyond which no model needs history to be read."""
    if any(start.exempt is None for start in starts):
        return []
    commits = {commit for start in starts for commit in start.exempt or ()}
    return (repository.ask("merge-base", "--octopus", "--all", *commits) or "").split()


class Ranges:
    """Which commits are in each model's range, from one pass whatever the number of starts."""

    def __init__(self, commits: Sequence[Commit], exempt: Mapping[str, Iterable[str]]) -> None:
        self._bit = {model: 1 << index for index, model in enumerate(exempt)}
        self._every_model = sum(self._bit.values())
        self._exempt: defaultdict[str, int] = defaultdict(int)
        for model, shas in exempt.items():
            for sha in shas:
                self._exempt[sha] |= self._bit[model]
        for commit in commits:
            for parent in commit.parents:
                self._exempt[parent] |= self._exempt[commit.sha]

    def holds(self, model: str, commit: Commit) -> bool:
        return model in self._bit and not self._exempt[commit.sha] & self._bit[model]

    def any_holds(self, commit: Commit) -> bool:
        return self._exempt[commit.sha] != self._every_model


def _merge_bases(repository: Repository, tip: str, other: str) -> tuple[str, ...]:
    answer = repository.ask("merge-base", "--all", "--end-of-options", tip, other)
    return tuple((answer or "").split())
