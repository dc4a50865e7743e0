"""The registry of rules. The manual, `certify explain` and the policy's validation read it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from certification_pipeline.report import GATES, GateName, Severity

Check = TypeVar("Check", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    id: str
    gate: GateName
    severity: Severity
    """That of its findings, unless a finding or the policy says otherwise."""
    waivable: bool
    standard: str
    why: str
    remedy: str
    check: Callable[..., Any]
    needs: tuple[str, ...] = ()
    """What it is reported as not run without: `sql`, or a kind of the catalog's answers."""
    on_if: Callable[[Any], object] | None = None
    """Reads its own switch in the policy, if it has one."""

    def is_on(self, policy: Any) -> bool:
        """The policy's `rules` win over the rule's own switch."""
        level = policy.rules.get(self.id)
        return level != "off" if level else not self.on_if or bool(self.on_if(policy))


_declared: dict[str, Rule] = {}


def rule(
    gate: GateName,
    severity: Severity = "error",
    *,
    waivable: bool = False,
    needs: tuple[str, ...] = (),
    on_if: Callable[[Any], object] | None = None,
) -> Callable[[Check], Check]:
    """The function's name is the rule's id. Its docstring is the standard, why, and the remedy."""

    def declare(check: Check) -> Check:
        paragraphs = (inspect.getdoc(check) or "").split("\n\n")
        standard, why, remedy = (" ".join(paragraph.split()) for paragraph in paragraphs)
        name = check.__name__
        _declared[name] = Rule(
            name, gate, severity, waivable, standard, why, remedy, check, needs, on_if
        )
        return check

    return declare


@cache
def rules_of(gate: GateName) -> tuple[Rule, ...]:
    """In the order in which the gate's package declares them."""
    import_module(f"certification_pipeline.gates.{gate}")
    return tuple(each for each in _declared.values() if each.gate == gate)


def declared(check: Callable[..., Any]) -> Rule:
    return _declared[check.__name__]


def all_rules() -> dict[str, Rule]:
    return {each.id: each for gate in GATES for each in rules_of(gate)}
