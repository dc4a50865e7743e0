"""What `certify explain` prints."""

from collections.abc import Iterator
from textwrap import wrap

from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.gates.static import rules_under
from certification_pipeline.policy import Policy
from certification_pipeline.render.plain import lines
from certification_pipeline.report import GATES
from certification_pipeline.rules import Rule, all_rules

_WIDTH = 96


def of_all(policy: Policy | None) -> str:
    said, rules = [], _rules(policy).values()
    for gate in GATES:
        said += [f"The {gate} gate", ""]
        for rule in (rule for rule in rules if rule.gate == gate):
            said += [f"  {rule.id}", *_hanging(" " * 6, rule.standard)]
        said.append("")
    return lines([*said, "`certify explain RULE` gives a rule's reason and remedy."])


def of_rule(rule_id: str, policy: Policy | None) -> str:
    rules = _rules(policy)
    if not (rule := rules.get(rule_id)):
        hint = did_you_mean(rule_id, rules) or " `certify explain` lists them all."
        raise InputError(f"There is no rule `{rule_id}`.{hint}")
    return lines(
        [
            f"{rule.id}, a rule of the {rule.gate} gate",
            "",
            *_hanging("Standard    ", rule.standard),
            *_hanging("Why         ", rule.why),
            *_hanging("What to do  ", rule.remedy),
            *_exceptions(rule),
        ]
    )


def _rules(policy: Policy | None) -> dict[str, Rule]:
    return all_rules() | {rule.id: rule for rule in (rules_under(policy) if policy else ())}


def _exceptions(rule: Rule) -> Iterator[str]:
    if not rule.waivable:
        yield "Exceptions  It cannot be waived."
        return
    yield "Exceptions  Only in certification.yml, for all models or for one:"
    yield ""
    yield f"  rules: {{{rule.id}: warning}}    # or off"
    yield "  waivers:"
    yield f"    - {{model: NAME, rule: {rule.id}, reason: WHY, approver: WHO, expires: YYYY-MM-DD}}"


def _hanging(label: str, text: str) -> list[str]:
    indent = " " * len(label)
    return wrap(
        text, _WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )
