"""Which policy judges a pull request: the base branch's, so that it cannot relax its own gate."""

from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from typing import Self

from certification_pipeline.errors import InputError
from certification_pipeline.policy import POLICY_FILE, parse_policy
from certification_pipeline.project.git import Repository


@dataclass(frozen=True)
class Terms:
    base: bytes | None
    """None if the base branch has no policy that can be read."""
    proposed: bytes | None
    is_changed: bool

    @classmethod
    def of(cls, repository: Repository, base: str, fork_point: str) -> Self:
        proposed = repository.read("HEAD", POLICY_FILE)
        is_changed = proposed != repository.read(fork_point, POLICY_FILE)
        if is_changed and proposed is not None:
            parse_policy(proposed)  # once merged, a broken policy would suspend every label
        in_force = repository.read(base, POLICY_FILE)
        try:
            parse_policy(in_force or b"", f"The base branch's {POLICY_FILE}")
        except InputError:
            if in_force is not None and not (is_changed and proposed):
                raise
            in_force = None
        return cls(in_force, proposed, is_changed)

    def written_to(self, folder: Path) -> Path | None:
        if self.base is None:
            return None
        (folder / POLICY_FILE).write_bytes(self.base)
        return folder / POLICY_FILE

    @property
    def diff(self) -> str:
        old, new = (
            (text or b"").decode(errors="replace").splitlines()
            for text in (self.base, self.proposed)
        )
        return "\n".join(list(unified_diff(old, new, lineterm=""))[2:])
