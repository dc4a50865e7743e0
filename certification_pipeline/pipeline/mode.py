"""Whether a run is a certification. Both functions are pure, and give the reason why it is not."""

from collections.abc import Sequence
from dataclasses import dataclass

from certification_pipeline.ledger.events import Outcome
from certification_pipeline.policy import POLICY_FILE, Policy
from certification_pipeline.project.nodes import Model


@dataclass(frozen=True)
class Circumstances:
    """All that decides the mode of a whole run."""

    branch: str
    head: str
    checked_out: str | None
    """The commit that the run would read."""
    uncommitted: Sequence[str] = ()
    has_policy: bool = True
    other_policy: bool = False
    other_target: bool = False
    shell_target: str | None = None
    """`DBT_TARGET`, where it is not the policy's target."""
    dry_run: bool = False
    keep_going: bool = False
    every_gate: bool = True


@dataclass(frozen=True)
class Database:
    name: str
    """As `Warehouse.database` gives it."""
    is_the_policys: bool


def why_a_rehearsal(run: Circumstances) -> str | None:
    at = f"at {run.checked_out[:8]}" if run.checked_out else "on a branch with no commit"
    more = f" and {len(run.uncommitted) - 1} more" if run.uncommitted[1:] else ""
    reasons = (
        (
            run.checked_out != run.head,
            f"The checkout is {at}, and the head of `{run.branch}` is {run.head[:8]}.",
        ),
        (run.uncommitted, f"There are uncommitted changes: {''.join(run.uncommitted[:1])}{more}."),
        (run.other_policy, "--policy replaces the commit's policy."),
        (run.other_target, "--target replaces the policy's target."),
        (not run.has_policy, f"The commit has no {POLICY_FILE}."),
        (
            run.shell_target,
            f"DBT_TARGET is `{run.shell_target}`, which is not the policy's `dbt.target`.",
        ),
        (run.dry_run, "It is a dry run."),
        (run.keep_going, "--keep-going lets the sandbox run after a failure."),
        (not run.every_gate, "Only some gates were run."),
    )
    return next((reason for applies, reason in reasons if applies), None)


def why_not_this_model(
    model: Model, policy: Policy, database: Database | None, certified: Outcome | None
) -> str | None:
    """`certified` is the model's last certified run, or else the project's."""
    if not model.is_in_scope(policy.applies_to):
        return "It is not under applies_to."
    if named := policy.production.database:
        if database and not database.is_the_policys:
            return f"The run reads {database.name}, and `production.database` is {named}."
        return None
    to_move = "If production has moved, set `production.database`."
    if database and certified and certified.database not in (None, database.name):
        last = f"the last certification read {certified.database}"
        return f"The run reads {database.name}, and {last}. {to_move}"
    if certified and certified.relation not in (None, str(model.relation)):
        last = f"the one last certified is {certified.relation}"
        return f"Its table is {model.relation}, and {last}. {to_move}"
    return None
