"""The checks that a change weakens. Tests that it edits to agree with it prove nothing."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from operator import gt, lt, ne
from typing import Any

from certification_pipeline.pipeline.diff.change import CodeChange, counterpart
from certification_pipeline.policy import POLICY_FILE, Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, Model, Node
from certification_pipeline.report.diff import Weakening
from certification_pipeline.rules import all_rules

_LEVELS = ("off", "warning", "error")


def _lowered(old: str, new: str) -> bool:
    return new in _LEVELS and _LEVELS.index(new) < _LEVELS.index(old)


def _gains(old: Collection[Any], new: Collection[Any]) -> bool:
    return any(each not in old for each in new)


def _loses(old: Collection[Any], new: Collection[Any]) -> bool:
    return _gains(new, old)


def _any_raised(old: dict[str, float], new: dict[str, float]) -> bool:
    return any(amount > old.get(name, 0) for name, amount in new.items())


_RELAXES: dict[str, Callable[[Any, Any], object]] = {
    "static.require_column_docs": gt,
    "static.required_tests.grain": _loses,
    "static.test_aliases": lambda old, new: any(_gains(old.get(k, ()), new[k]) for k in new),
    "catalog.required": lambda old, new: new is False or old is True,
    "catalog.pii_labels": _loses,
    "sandbox.partitions_to_test": gt,
    "sandbox.max_stale_partitions": lt,
    "sandbox.landing_lag": _any_raised,
    "sandbox.exclude_tests": _gains,
    "production.reconcile": _lowered,
    "production.unsettled_days": lt,
    "production.wait_hours": lt,
    "production.since": lambda old, new: new is not None,
    "production.ignore_columns": _gains,
    "production.tolerance": _any_raised,
    "traceability.upstream": _lowered,
    "traceability.ticket_pattern": ne,
    "traceability.baseline": lambda old, new: new is not None,
    "waiver_limits.max_days": lambda old, new: old is not None and (new is None or new > old),
    "waiver_limits.approvers": lambda old, new: old and (not new or _gains(old, new)),
    "traceability.ignore": _loses,
    "traceability.since": lambda old, new: old == "baseline",
    "close.signers": lambda old, new: old is not None,
    "valid_for_days": lt,
}
"""For a key of the policy, whether a new value may let pass what the old one stopped."""


def weakened(
    change: CodeChange, policies: tuple[Policy, Policy], chosen: Collection[str] = ()
) -> Iterator[Weakening]:
    """For the models under the base's policy, or the chosen ones, and for all that they read."""
    base, head = change.base, change.head
    renamed = {pair.base.unique_id: pair.head for pair in change.pairs if pair.base}
    covered = {model.unique_id for model in base.under(policies[0].applies_to)}
    subjects = set(chosen) or covered
    for key in sorted((subjects | base.ancestors(subjects)) & base.nodes.keys()):
        old, new = base.nodes[key], renamed.get(key) or counterpart(base.nodes[key], base, head)
        found = list(_in_code(old, new, base, head)) if new else []
        if isinstance(old, Model) and key in covered & subjects:
            found += _in_policy(old, new, *policies)
        for path, message in dict.fromkeys(found):
            yield Weakening(subject=(new or old).unique_id, path=path, message=head.mask(message))


def _in_code(old: Node, new: Node, base: Project, head: Project) -> Iterator[tuple[str, str]]:
    for test, later in _paired(old.own_tests, new.own_tests):
        for how in _test_changes(test, later, base, head) if later else ["is removed"]:
            yield (later or test).path, f"The test {_name(test)} {how}."
    if not (isinstance(old, Model) and isinstance(new, Model)):
        return
    unit_tests = {each.name: each for each in new.unit_tests}
    for unit_test in (each for each in old.unit_tests if each.enabled):
        name, same = unit_test.name, unit_tests.get(unit_test.name)
        if not same or not same.enabled:
            yield unit_test.path, f"The unit test {name} is {'disabled' if same else 'removed'}."
        elif same.expected != unit_test.expected:
            yield same.path, f"The expected rows of the unit test {name} are edited."
    path = new.yaml_path or old.yaml_path or new.path
    if old.contract_enforced and not new.contract_enforced:
        yield path, "The contract is no longer enforced."
    kept = {(each.type, each.columns, each.expression) for each in new.constraints}
    for each in old.constraints:
        if (each.type, each.columns, each.expression) not in kept:
            yield path, f"The constraint {each.type}({', '.join(each.columns)}) is dropped."


def _paired(
    old: Sequence[DataTest], new: Sequence[DataTest]
) -> Iterator[tuple[DataTest, DataTest | None]]:
    """Each enabled test with the one most like it. A test's id changes with its arguments."""
    unpaired = [test for test in old if test.enabled]
    free = sorted(new, key=lambda test: not test.enabled)
    likenesses: list[Callable[[DataTest], object]] = [
        lambda test: test.unique_id,
        lambda test: (test.generic, _arguments(test) if test.generic else _words(test.raw_sql)),
        _name,
    ]
    for likeness in likenesses:
        for test in list(unpaired):
            if later := next((each for each in free if likeness(each) == likeness(test)), None):
                unpaired.remove(test)
                free.remove(later)
                yield test, later
    yield from ((test, None) for test in unpaired)


def _test_changes(old: DataTest, new: DataTest, base: Project, head: Project) -> Iterator[str]:
    if not new.enabled:
        yield "is disabled"
        return
    if old.severity == "error" and new.severity != "error":
        yield "is made a warning"
    if new.where and _words(new.where) != _words(old.where or ""):
        yield f"is narrowed by `where: {_words(new.where)}`"
    for setting in ("error_if", "fail_calc", "limit"):
        value = getattr(new, setting)
        if value not in (getattr(old, setting), getattr(DataTest(""), setting)):
            yield f"is given `{setting}: {value}`"
    if old.generic and _arguments(old) != _arguments(new):
        yield "is given other arguments"
    elif _sql(old, base) != _sql(new, head):
        yield "has its SQL edited"


def _name(test: DataTest) -> str:
    return f"{test.generic}({', '.join(test.columns)})" if test.generic else test.name


def _arguments(test: DataTest) -> dict[str, Any]:
    return {name: value for name, value in test.arguments.items() if name != "model"}


def _sql(test: DataTest, project: Project) -> list[str]:
    """A singular test's own, or the macro of a generic test."""
    if not test.generic:
        return [_words(test.raw_sql)]
    macros = (project.macros[key] for key in test.macros if key in project.macros)
    return [_words(macro.sql) for macro in macros if macro.name == f"test_{test.generic}"]


def _words(sql: str) -> str:
    return " ".join(sql.split())


def _in_policy(
    old: Model, new: Node | None, before: Policy, after: Policy
) -> Iterator[tuple[str, str]]:
    if not isinstance(new, Model):
        yield old.path, "The model is removed, and so leaves the policy."
    elif not any(map(new.is_under, after.applies_to)):
        was_moved = not any(map(new.is_under, before.applies_to))
        yield new.path if was_moved else POLICY_FILE, "The model leaves the policy."
    else:
        narrowed = before.narrowed(old.is_meant_by), after.narrowed(new.is_meant_by)
        yield from ((POLICY_FILE, message) for message in _relaxed(*narrowed))


def _relaxed(old: Policy, new: Policy) -> Iterator[str]:
    levels = _levels(new)
    for rule, level in _levels(old).items():
        if _lowered(level, now := levels.get(rule, "off")):
            yield f"The rule {rule} is {'turned off' if now == 'off' else 'made a warning'}."
    team_rules = {each.id: (each.columns, each.require) for each in new.team_rules}
    for each in old.team_rules:
        if team_rules.get(each.id) not in (None, (each.columns, each.require)):
            yield f"What the rule {each.id} requires is edited."
    for waiver in new.waivers:
        covers = (waiver.rule, waiver.column, waiver.table)
        earlier = (w for w in old.waivers if (w.rule, w.column, w.table) == covers)
        if not any(each.expires >= waiver.expires for each in earlier):
            yield f"The rule {waiver.rule} is waived until {waiver.expires}."
    for key, relaxes in _RELAXES.items():
        was, value = (reduce(getattr, key.split("."), policy) for policy in (old, new))
        if was != value and relaxes(was, value):
            yield f"`{key}` goes from {_shown(was)} to {_shown(value)}."


def _levels(policy: Policy) -> dict[str, str]:
    levels: dict[str, str] = {each.id: each.severity for each in policy.team_rules}
    levels |= {
        rule.id: rule.severity if rule.is_on(policy) else "off"
        for rule in all_rules().values()
        if rule.severity in _LEVELS
    }
    return levels | policy.rules


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        value = tuple(f"{name}: {_shown(item)}" for name, item in value.items())
    text = ", ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)
    return text or "nothing"
