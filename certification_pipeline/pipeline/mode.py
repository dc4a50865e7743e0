"""Whether a run is a certification. Each function gives a reason why it is not, or None."""

from certification_pipeline.pipeline.branch import SeenHead
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project.checkout import uncommitted_changes
from certification_pipeline.project.profiles import shell_target
from certification_pipeline.project.target import Target
from certification_pipeline.settings import Settings


def why_not_the_head(head: SeenHead) -> str | None:
    """About the user's working tree."""
    repository = head.origin.repository
    if (checked_out := repository.resolve("HEAD")) != head.commit:
        at = f"at {checked_out[:8]}" if checked_out else "on a branch with no commit"
        return f"The checkout is {at}, and the head of `{head.branch}` is {head.commit[:8]}."
    if changed := uncommitted_changes(repository):
        more = f" and {len(changed) - 1} more" if changed[1:] else ""
        return f"There are uncommitted changes: {changed[0]}{more}."
    return None


def why_not_its_own_terms(settings: Settings, head: SeenHead) -> str | None:
    """About the policy and target that the run uses."""
    if settings.policy:
        return "--policy replaces the commit's policy."
    if settings.target:
        return "--target replaces the policy's target."
    if head.origin.repository.read(head.commit, POLICY_FILE) is None:
        return f"The commit has no {POLICY_FILE}."
    return None


def why_not_dbts_target(production: Target) -> str | None:
    if (named := shell_target()) in (None, production.name):
        return None
    return f"DBT_TARGET is `{named}`, and the policy's `dbt.target` is `{production.name}`."
