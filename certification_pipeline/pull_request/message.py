"""What the comment and the job summary say, in blocks that can be cut between."""

from collections.abc import Iterator, Sequence

from certification_pipeline.ledger.state import name_of
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.pull_request.event import PullRequest
from certification_pipeline.pull_request.review import Review
from certification_pipeline.render import markdown, mutation
from certification_pipeline.render.diff import markdown as diff_markdown
from certification_pipeline.render.markdown_text import code, fenced, folded, inline
from certification_pipeline.words import in_backticks, some

_MOST_NAMES = 50


def blocks(review: Review, pull: PullRequest) -> Iterator[str]:
    heading, *overview = markdown.overview(review.report)
    if review.diff:
        yield from diff_markdown.overview(review.diff)
    yield heading
    yield f"For {code(pull.head_commit[:8])}, against {code(pull.base_branch)}."
    if review.terms.is_changed:
        yield f"> [!WARNING]\n> {inline(policy_notice(review))}"
        yield folded("The change to the policy", fenced(review.terms.diff, "diff"))
    retired = [result.subject for result in review.report.results if result.retired]
    if retired:
        yield f"**Merging retires** {_names(retired)}. A retired model loses its certificate."
    if suspended := [subject for subject in review.suspended if subject not in retired]:
        which = "the certificate" if review.asked_ledger else "any certificate"
        until = "until a new run certifies the merged code"
        yield f"**Merging suspends {which} of** {_names(suspended)}, {until}."
    if too_low := shortfall(review):
        yield f"> [!CAUTION]\n> {inline(too_low)}"
    yield from overview
    yield from map(inline, review.notes)
    yield from markdown.details(review.report)
    if review.diff:
        yield from diff_markdown.details(review.diff)
    if review.mutation and review.mutation.models:
        yield "### Would the tests notice a mistake in the changed lines?"
        yield from mutation.blocks(review.mutation)


def refusal(why: str, pull: PullRequest) -> list[str]:
    return [
        "## ❌ Certification: nothing could be checked",
        f"For {code(pull.head_commit[:8])}: {inline(why)}",
    ]


def shortfall(review: Review) -> str | None:
    if not (low := review.mutation and review.mutation.under(review.fail_under)):
        return None
    names = in_backticks(model.name for model in low)
    return f"The job fails, since the changed lines of {names} score under {review.fail_under:g}."


def policy_notice(review: Review) -> str:
    changes = f"This pull request changes `{review.prefix}{POLICY_FILE}`."
    if review.terms.base is None:
        return f"{changes} The base branch has no usable policy, so this one was used."
    return f"{changes} It was judged by the base branch's policy: the change applies once merged."


def _names(subjects: Sequence[str]) -> str:
    return some((code(name_of(subject)) for subject in subjects), _MOST_NAMES)
