"""`certify explain`."""

from collections.abc import Iterator
from textwrap import fill
from typing import Annotated

import typer

_WIDTH = 96


def explain(
    rule: Annotated[str | None, typer.Argument(help="A rule's id. Default: list them all.")] = None,
) -> None:
    """Say what a rule requires, why, and how to meet it."""
    print("\n".join(_one(rule) if rule else _all()))


def _all() -> Iterator[str]:
    from certification_pipeline.gates.rules import RULES

    for gate, rules in RULES.items():
        yield f"The {gate} gate\n"
        for rule in rules:
            yield f"  {rule.id}\n{_hanging(' ' * 6, rule.standard)}"
        yield ""
    yield "`certify explain RULE` gives a rule's reason and remedy."


def _one(rule_id: str) -> Iterator[str]:
    from certification_pipeline.gates.rules import find
    from certification_pipeline.policy.root import WAIVABLE_RULES

    gate, rule = find(rule_id)
    yield f"{rule.id}, a rule of the {gate} gate\n"
    yield _hanging("Standard    ", rule.standard)
    yield _hanging("Why         ", rule.why)
    yield _hanging("What to do  ", rule.remedy)
    if rule.id not in WAIVABLE_RULES:
        yield _hanging("Exceptions  ", "It cannot be waived or turned off.")
        return
    yield _hanging("Exceptions  ", "Only in certification.yml, for all models or for one:")
    yield f"""
  rules: {{{rule.id}: warning}}    # or off
  waivers:
    - {{model: NAME, rule: {rule.id}, reason: WHY, approver: WHO, expires: YYYY-MM-DD}}"""


def _hanging(label: str, text: str) -> str:
    indent = " " * len(label)
    return fill(
        text, _WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )
