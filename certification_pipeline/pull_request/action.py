"""One run of the action: the review, then each place where it is shown."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.pull_request import comment, message, workflow
from certification_pipeline.pull_request.event import PullRequest
from certification_pipeline.pull_request.review import ReviewOptions, review
from certification_pipeline.render import markdown, terminal
from certification_pipeline.report import Report
from certification_pipeline.settings import Settings

MAX_SUMMARY_BYTES = 1_000_000  # GitHub drops a summary of over 1 MiB

Say = Callable[[str], None]


def act(
    settings: Settings,
    options: ReviewOptions,
    comments: bool,
    say: Say,
    keep: Callable[[Report], None],
) -> int:
    """The exit code, which a comment that fails does not change. `keep` is given the report."""
    pull = PullRequest.load(os.environ)
    key = settings.project_dir.as_posix() if comments else None
    try:
        with workflow.commands_stopped(say):
            found = review(settings, pull, options, say)
            say(terminal.text(found.report, show_all=True))
    except (InputError, Inconclusive) as error:  # an earlier, green comment must not stay
        say(workflow.annotation("error", str(error), title="Nothing could be checked"))
        _show(message.refusal(str(error), pull), pull, key, say)
        return 2 if isinstance(error, InputError) else 3
    if found.terms.is_changed:
        notice, file = message.policy_notice(found), found.prefix + POLICY_FILE
        say(workflow.annotation("warning", notice, title="The policy changes", file=file))
    for line in workflow.annotations(found.report):
        say(line)
    for line in workflow.survivors(found.mutation, found.prefix) if found.mutation else ():
        say(line)
    if shortfall := message.shortfall(found):
        say(workflow.annotation("error", shortfall, title="The tests miss too much"))
    _show(list(message.blocks(found, pull)), pull, key, say, found.is_quiet)
    keep(found.report)
    return found.exit_code


def _show(
    blocks: Sequence[str], pull: PullRequest, key: str | None, say: Say, is_quiet: bool = False
) -> None:
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        text = markdown.fitted(blocks, MAX_SUMMARY_BYTES, "The job's log has every finding.")
        with Path(summary).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text + "\n")
    if key and pull.number:
        text = markdown.fitted(blocks, comment.MAX_BYTES, "The job's summary and log have more.")
        try:
            comment.Comment(os.environ, pull.number, key).write(text, only_if_there=is_quiet)
        except Inconclusive as error:
            words = f"{error} The verdict stands, and is in the job's summary."
            level = "notice" if pull.is_fork else "warning"
            say(workflow.annotation(level, words, title="No comment was written"))
