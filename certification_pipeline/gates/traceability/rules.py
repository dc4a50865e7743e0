"""What the report says about a commit."""

from collections.abc import Callable

from certification_pipeline.gates.traceability.tickets import Citation
from certification_pipeline.policy.traceability import TraceabilityPolicy
from certification_pipeline.project.history import Commit
from certification_pipeline.report import Finding, TracedCommit
from certification_pipeline.rules import declared, rule

_LONGEST_LINE = 200


@rule("traceability")
def untraced_commit(
    commit: TracedCommit,
    path: str,
    policy: TraceabilityPolicy,
    did: str = "changed this model",
) -> Finding:
    """Every commit that changed a model since it was last certified cites a ticket, and so does
    the one that retires it. Its SQL, YAML, tests and macros all count as the model.

    An auditor asks why a number changed, and the ticket is where the reason is written down.

    Cite a ticket in the commit's message, or in the merge that brings it in. For a commit that is
    already pushed, make an empty one with a ticket and the trailer `Traces: <commit>`.
    """
    return _finding(untraced_commit, commit, path, policy, did)


@rule("traceability")
def untraced_upstream(commit: TracedCommit, path: str, policy: TraceabilityPolicy) -> Finding:
    """Every commit that changed how one of a model's ancestors is built, since the model was last
    certified, cites a ticket. `traceability.upstream` sets the severity.

    A rate in a seed or a staging model moves the figures as surely as the model's own SQL does.

    Cite a ticket in the commit's message, or in the merge that brings it in. For a commit that is
    already pushed, make an empty one with a ticket and the trailer `Traces: <commit>`.
    """
    found = _finding(untraced_upstream, commit, path, policy, "changed an ancestor of this model")
    return found.model_copy(update={"severity": policy.upstream})


def traced(commit: Commit, citation: Citation | None) -> TracedCommit:
    tickets, via = citation or ((), None)
    return TracedCommit(
        commit=commit.sha,
        subject=printable(commit.message.strip().partition("\n")[0].strip()[:_LONGEST_LINE]),
        author=printable(commit.author[:_LONGEST_LINE]),
        tickets=tuple(map(printable, tickets)),
        via=via,
    )


def printable(text: str) -> str:
    """Git allows terminal escapes, and bytes that are not UTF-8, in messages and paths."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def _finding(
    check: Callable[..., Finding],
    commit: TracedCommit,
    path: str,
    policy: TraceabilityPolicy,
    did: str,
) -> Finding:
    broken, short = declared(check), commit.commit[:7]
    command = f'git commit --allow-empty -m "TICKET: trace {short}" -m "Traces: {commit.commit}"'
    return Finding(
        rule=broken.id,
        severity=broken.severity,
        name=commit.commit,
        path=printable(path),
        message=f"Commit {short} {did} and cites no ticket.",
        evidence=(
            f"{commit.author}: {commit.subject}",
            f"A ticket matches `{policy.ticket_pattern}`.",
        ),
        remedy=f"{broken.remedy} With your ticket in place of TICKET: `{command}`",
    )
