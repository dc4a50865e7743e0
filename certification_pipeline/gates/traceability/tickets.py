"""Which tickets stand behind each commit: its own, a merge's, or a later commit's."""

import fnmatch
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.traceability import TraceabilityPolicy, on_word_boundaries
from certification_pipeline.project.history import Commit
from certification_pipeline.reasons import Reason

MATCH_SECONDS = 15
_SHORTEST_ID = 7
_TRAILER = re.compile(
    rf"^[ \t]*+traces[ \t]*+:((?:[ \t,]*+[0-9a-f]{{{_SHORTEST_ID},64}}\b)++)",
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)
# A pattern can backtrack for years, and only a process of its own can be stopped.
_MATCHER = """
import json, re, sys
pattern, texts = json.load(sys.stdin)
find = re.compile(pattern).finditer
print(json.dumps([[match[0] for match in find(text)] for text in texts]))
"""


class Citation(NamedTuple):
    tickets: tuple[str, ...]
    via: str | None = None


def tickets_in(texts: Sequence[str], policy: TraceabilityPolicy) -> list[tuple[str, ...]]:
    request = json.dumps([on_word_boundaries(policy.ticket_pattern), texts]).encode()
    try:
        answer = subprocess.check_output(
            [sys.executable, "-I", "-S", "-c", _MATCHER], input=request, timeout=MATCH_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Inconclusive(
            Reason.TICKET_PATTERN_TOO_SLOW,
            f"`traceability.ticket_pattern` had not finished matching after {MATCH_SECONDS} s. "
            "Remove any repeat within a repeat, as in `(\\w+)+`.",
        ) from None
    ignored = re.compile("|".join([r"\Z", *map(fnmatch.translate, policy.ignore)]), re.IGNORECASE)
    return [
        tuple(ticket for ticket in dict.fromkeys(found) if not ignored.match(ticket))
        for found in json.loads(answer)
    ]


def traced_ids(message: str) -> list[str]:
    """From `Traces:` lines anywhere, because squashing moves trailers into the body."""
    return " ".join(_TRAILER.findall(message)).replace(",", " ").lower().split()


def citations(
    commits: Sequence[Commit], policy: TraceabilityPolicy, title: str | None
) -> dict[str, Citation]:
    """For the commits that have a ticket. `commits` starts at the tip, children before parents."""
    messages = [_TRAILER.sub("", commit.message) for commit in commits]
    in_title, *in_messages = tickets_in([title or "", *messages], policy)
    merges = dict(_bringing_merges(commits))
    by_short_id = defaultdict(list)
    for commit in commits:
        by_short_id[commit.sha[:_SHORTEST_ID]].append(commit.sha)

    cited: dict[str, Citation] = {}
    for commit, tickets in zip(commits, in_messages, strict=True):
        if tickets:
            cited[commit.sha] = Citation(tickets)
        elif commit.sha not in cited and (merge := merges.get(commit.sha, "")) in cited:
            cited[commit.sha] = Citation(cited[merge].tickets, cited[merge].via or merge)
        if commit.sha in cited:
            for typed in traced_ids(commit.message):
                meant = [s for s in by_short_id[typed[:_SHORTEST_ID]] if s.startswith(typed)]
                if len(meant) == 1:
                    cited.setdefault(meant[0], Citation(cited[commit.sha].tickets, commit.sha))
    if in_title:
        return {commit.sha: Citation(in_title, "pull request") for commit in commits} | cited
    return cited


def _bringing_merges(commits: Sequence[Commit]) -> Iterator[tuple[str, str]]:
    """Each commit that is off the main line, with the merge that first brought it in.

    A branch that merges the main line in does not thereby give it a ticket.
    """
    remaining = {commit.sha: commit for commit in commits}
    lines = [(commit.sha, "") for commit in commits[:1]]
    while lines:
        sha, merge = lines.pop()  # the oldest merge's line first
        while commit := remaining.pop(sha, None):
            if merge:
                yield sha, merge
            lines += [(side, sha) for side in reversed(commit.parents[1:])]
            sha = commit.parents[0] if commit.parents else ""
