"""The `triage` section of the policy."""

from pydantic import PositiveInt

from certification_pipeline.policy.base import Section, Text


class TriagePolicy(Section):
    allow_patch_paths: tuple[Text, ...] = ("models/**",)
    """Globs for the files that a proposed patch may change."""
    max_patch_lines: PositiveInt = 40
    """The most lines that a proposed patch may add and remove."""
