"""Whether a run is a certification. Both functions give the reason why it is not."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from certification_pipeline.ledger.events import Outcome
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.words import some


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


def why_a_rehearsal(run: Circumstances) -> str | None:
    at = f"at {run.checked_out[:8]}" if run.checked_out else "on a branch with no commit"
    reasons = (
        (
            run.checked_out != run.head,
            f"The checkout is {at}, and the head of `{run.branch}` is {run.head[:8]}.",
        ),
        (run.uncommitted, f"There are uncommitted changes: {some(run.uncommitted, 1)}."),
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


def why_not_production(
    model: Model, workspace: Workspace, database: str | None, certified: Outcome | None
) -> str | None:
    """`certified` is the model's last certified run, or else the project's."""
    if named := workspace.policy.narrowed(model.is_meant_by).production.database:
        as_a_file = str((workspace.target.base_dir / Path(named).expanduser()).resolve())
        if database and database != as_a_file and named not in (database, database.split("@")[0]):
            return f"The run reads {database}, and `production.database` is {named}."
        return None
    to_move = "If production has moved, set `production.database`."
    if database and certified and certified.database not in (None, database):
        last = f"the last certification read {certified.database}"
        return f"The run reads {database}, and {last}. {to_move}"
    if certified and certified.relation not in (None, str(model.relation)):
        last = f"the one last certified is {certified.relation}"
        return f"Its table is {model.relation}, and {last}. {to_move}"
    return None
