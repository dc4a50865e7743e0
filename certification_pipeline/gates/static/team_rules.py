"""The rules that a team declares under `team_rules`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from certification_pipeline import globs
from certification_pipeline.gates.static.coverage import Coverage
from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.policy.static import Requirements, TeamRule
from certification_pipeline.project.nodes import Column, Node
from certification_pipeline.rules import Rule


def as_rule(team: TeamRule) -> Rule:
    stated = team.require.model_dump(exclude_defaults=True)
    required = "; ".join(
        f"`{key}`: {value if isinstance(value, int) else ', '.join(value)}"
        for key, value in stated.items()
    )
    whom = f"each column that matches `{team.columns}`" if team.columns else "the model"
    models = f"`{team.models}`" if team.models else "every model"
    return Rule(
        id=team.id,
        gate="static",
        severity=team.severity,
        waivable=True,
        standard=team.description,
        why=f"Your team asks this of {models}, under `team_rules`.",
        remedy=f"Give {whom} what the rule requires ({required}).",
        check=partial(_breaches, team),
    )


def _breaches(team: TeamRule, subject: Subject) -> Iterator[Breach]:
    if team.columns is None:
        found = list(_of_model(team.require, subject))
    else:
        columns = (column for column in subject.columns if _matches(column.name, [team.columns]))
        found = [each for column in columns for each in _of_column(team.require, column, subject)]
    return (replace(breach, evidence=(team.description,)) for breach in found)


def _of_column(require: Requirements, column: Column, subject: Subject) -> Iterator[Breach]:
    name, data_type = column.name, (column.data_type or "").strip()
    faults = list(_unmet(require, name, column.meta, column.tags))
    if require.data_type and not (data_type and _matches(data_type, require.data_type)):
        has = f"has the type `{data_type}`" if data_type else "has no `data_type`"
        faults.append(f"{has}, and must have {_either(require.data_type)}")
    yield from (Breach(f"`{name}` {fault}.", subject.at_column(name), name) for fault in faults)
    for test in require.tests:
        yield from Coverage(subject, test).of(name, "falls under this rule")


def _of_model(require: Requirements, subject: Subject) -> Iterator[Breach]:
    model = subject.model
    for fault in _unmet(require, model.name, model.meta, model.tags):
        yield Breach(f"{model.label} {fault}.", subject.at())
    for key, value, allowed, where in (
        ("materialized", model.materialized, require.materialized, subject.at_config()),
        ("access", model.config.get("access") or "protected", require.access, subject.at("access")),
    ):
        if allowed and not _matches(value, allowed):
            message = f"{model.label} has `{key}: {value}`, and must have {_either(allowed)}."
            yield Breach(message, where)
    unit_tests = sum(test.enabled for test in model.unit_tests)
    if require.unit_tests and unit_tests < require.unit_tests:
        message = (
            f"{model.label} has {unit_tests} of the {require.unit_tests} unit tests that it needs."
        )
        yield Breach(message, subject.at())
    for parent in filter(None, map(subject.project.nodes.get, model.parents)):
        if require.parents and not _is_among(parent, require.parents):
            message = (
                f"{model.label} reads {parent.name}, and may read only {_either(require.parents)}."
            )
            yield Breach(message, subject.at_compiled(None, parent.name), parent.name)
    for test in require.tests:
        yield from Coverage(subject, test).of_model()


def _unmet(
    require: Requirements, name: str, meta: Mapping[str, Any], tags: Sequence[str]
) -> Iterator[str]:
    """What models and columns both can lack, as the end of a sentence."""
    if require.name and not _matches(name, require.name):
        yield f"must be named like {_either(require.name)}"
    yield from (f"has no `meta.{key}`" for key in require.meta if _is_blank(meta.get(key)))
    held = {tag.lower() for tag in tags}
    yield from (f"lacks the tag `{tag}`" for tag in require.tags if tag.lower() not in held)


def _is_blank(value: Any) -> bool:
    return value in (None, [], {}) or not str(value).strip()


def _is_among(parent: Node, patterns: Sequence[str]) -> bool:
    is_named = any(_matches(name, patterns) for name in (parent.name, parent.unique_id))
    return is_named or any(globs.matches(parent.path, pattern) for pattern in patterns)


def _matches(text: str, patterns: Iterable[str]) -> bool:
    """In any case, and whatever the spaces, as in `decimal(18, 2)`."""
    plain, *wanted = (each.lower().replace(" ", "") for each in (text, *patterns))
    return any(plain == each or fnmatchcase(plain, each) for each in wanted)


def _either(allowed: Sequence[str]) -> str:
    return " or ".join(f"`{each}`" for each in allowed)
