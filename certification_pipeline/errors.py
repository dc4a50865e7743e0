"""The two ways in which work stops early. Anything else that is raised is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches

from certification_pipeline.reasons import Reason


class InputError(Exception):
    """Bad usage, policy or input: one message for the user, and exit code 2."""


class Inconclusive(Exception):
    """Something could not be found out. Never a pass and never a failure: exit code 3."""

    def __init__(self, code: Reason, reason: str) -> None:
        super().__init__(code, reason)
        self.code = code
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


def did_you_mean(typed: str, real: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to a message, or nothing if no real name is close."""
    nearest = get_close_matches(typed, sorted(real), n=1, cutoff=cutoff)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""
