"""Every gate's rules in one place, for `certify explain`, SARIF and the manual."""

from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.gates import catalog, sandbox, static, traceability
from certification_pipeline.gates.rule import RuleDoc
from certification_pipeline.report import GateName

RULES: dict[GateName, tuple[RuleDoc, ...]] = {
    "static": static.RULES,
    "catalog": catalog.RULES,
    "sandbox": sandbox.RULES,
    "traceability": traceability.RULES,
}


def find(rule_id: str) -> tuple[GateName, RuleDoc]:
    known = {rule.id: (gate, rule) for gate, rules in RULES.items() for rule in rules}
    if rule_id not in known:
        hint = did_you_mean(rule_id, known) or " `certify explain` lists them all."
        raise InputError(f"There is no rule `{rule_id}`.{hint}")
    return known[rule_id]
