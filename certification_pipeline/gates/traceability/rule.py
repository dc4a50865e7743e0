"""What the report says about a commit."""

import posixpath

from certification_pipeline.gates.traceability.tickets import Citation
from certification_pipeline.project.fingerprint.folders import Place
from certification_pipeline.project.history import Commit
from certification_pipeline.report import Finding, TracedCommit
from certification_pipeline.rules import rule

_LONGEST_LINE = 200


@rule("traceability")
def untraced_commit(commit: TracedCommit, place: Place, pattern: str) -> Finding:
    """Every commit that changed a model's inputs since it was last certified cites a ticket.

    An auditor asks why a number changed, and the ticket is where the reason is written down.

    Cite a ticket in the commit's message, or in the merge that brings it in. For a commit that is
    already pushed, make an empty one with a ticket and the trailer `Traces: <commit>`.
    """
    short = commit.commit[:7]
    return Finding(
        rule="untraced_commit",
        severity="error",
        name=commit.commit,
        path=_printable(posixpath.join(place.package.folder, place.path)),
        message=f"Commit {short} changed this model's inputs and cites no ticket.",
        evidence=(f"{commit.author}: {commit.subject}", f"A ticket matches `{pattern}`."),
        remedy="Link it from a new commit, with your ticket in place of TICKET: "
        f'`git commit --allow-empty -m "TICKET: trace {short}" -m "Traces: {commit.commit}"`',
    )


def traced(commit: Commit, citation: Citation | None) -> TracedCommit:
    tickets, via = citation or ((), None)
    return TracedCommit(
        commit=commit.sha,
        subject=_printable(commit.message.strip().partition("\n")[0].strip()[:_LONGEST_LINE]),
        author=_printable(commit.author[:_LONGEST_LINE]),
        tickets=tuple(map(_printable, tickets)),
        via=via,
    )


def _printable(text: str) -> str:
    """Git allows terminal escapes, and bytes that are not UTF-8, in messages and paths."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)
