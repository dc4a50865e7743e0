"""A project's own generic tests: which can stand for a required one, and which dates they read."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from certification_pipeline.adoption.survey import own_models
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, Model

_UNIQUENESS = "unique_combination_of_columns"
_STANDARD_TESTS = {
    _UNIQUENESS: "unique(?:_combination_of_columns|_combination)?",
    "not_null": "not_null",
    "relationships": "relationships|foreign_key",
    "accepted_values": "accepted_values",
}
_PROVES_LESS = re.compile("proportion|percent|ratio|count|threshold|not_unique|not_accepted|_if")

_COMMENT = re.compile(r"\{#.*?#\}|/\*.*?\*/|--[^\n]*", re.DOTALL)
_KEEPS_DUPLICATES = re.compile(
    r"\b(?:where|and)\s+(?:\{\{[^}]*\}\}\s+is\s+not\s+null|\w+\s*>\s*1)\b", re.IGNORECASE
)
_MAY_DROP_ROWS = re.compile(
    r"\b(?:where|and|join|qualify|limit|(?:table)?sample|(?:env_)?var)\b", re.IGNORECASE
)

_DATE = r"\d{4}-\d\d-\d\d(?P<time>[T ][\d:.]+Z?)?"
_DATE_DEFAULT = re.compile(rf"""\bvar\(\s*["'](?P<name>\w+)["']\s*,\s*["']{_DATE}""")
_DATE_SETTING = re.compile(rf"""(?m)^\s+["']?(?P<name>\w+)["']?:[^#\n]*?{_DATE}""")
_VAR = re.compile(r"""\bvar\(\s*\\?["'](\w+)""")
_ROLES = {
    "{window_start}": {"start", "from", "min", "begin", "since"},
    "{today}": {"end", "to", "max", "until", "today"},
}


@dataclass(frozen=True)
class DateVars:
    """Vars that stand at a fixed date, under which a test may see no recent row."""

    moving: dict[str, str]
    """Those that can follow the window, each with its value for `dbt.vars`."""
    fixed: dict[str, str]
    """The others, each with why it cannot."""


@dataclass(frozen=True)
class Aliases:
    accepted: dict[str, list[str]]
    refused: list[str]
    """Tests that are named like a required one, and may select no row."""


def date_vars(project: Project) -> DateVars:
    models = own_models(project)
    in_tests = _vars_read(project, (test for model in models for test in model.tests))
    in_tests |= set(_VAR.findall(_yaml_of_tests(project, models)))
    in_models = _vars_read(project, project.models.values())
    found = DateVars({}, {})
    for name, time in sorted(_fixed_dates(project, models).items()):
        if name not in in_tests:
            continue
        roles = [value for value, words in _ROLES.items() if words & set(name.lower().split("_"))]
        if name in in_models:
            found.fixed[name] = "models read it too, so another date would change their rows"
        elif len(roles) != 1:
            found.fixed[name] = "its name does not say whether it is the first day or the last"
        else:
            found.moving[name] = roles[0] + time
    return found


def aliases(project: Project, fixed_vars: Collection[str]) -> Aliases:
    """Tests whose names say that they do the job of a required one."""
    own = {macro.name for macro in project.macros.values() if macro.package == project.name}
    tests = [test for model in own_models(project) for test in model.tests]
    names = {test.generic for test in tests if test.generic and f"test_{test.generic}" in own}
    found = Aliases({}, [])
    for required, words in _STANDARD_TESTS.items():
        for name in sorted(names - {"unique", *_STANDARD_TESTS}):
            if _PROVES_LESS.search(name) or not re.search(f"(?:^|_)(?:{words})(?:_|$)", name):
                continue
            uses = [test for test in tests if test.generic == name]
            if _vars_read(project, uses) & {*fixed_vars} or (
                required == _UNIQUENESS and any(map(_may_drop_rows, _code(project, uses)))
            ):
                found.refused.append(name)
            else:
                found.accepted.setdefault(required, []).append(name)
    return found


def _may_drop_rows(code: str) -> bool:
    """Errs towards yes: a missing alias is a finding, and a wrong one certifies duplicates."""
    return bool(_MAY_DROP_ROWS.search(_KEEPS_DUPLICATES.sub("", _COMMENT.sub("", code))))


def _fixed_dates(project: Project, models: Iterable[Model]) -> dict[str, str]:
    """Each var's name, with the time of day that follows its date."""
    code = [*_code(project, (test for model in models for test in model.tests))]
    found = [
        m for text in (*code, _yaml_of_tests(project, models)) for m in _DATE_DEFAULT.finditer(text)
    ]
    if block := re.search(r"(?ms)^vars:(.*?)(?=^\w|\Z)", _read(project, "dbt_project.yml")):
        found += _DATE_SETTING.finditer(block[1])
    return {match["name"]: match["time"] or "" for match in found}


def _vars_read(project: Project, nodes: Iterable[Model | DataTest]) -> set[str]:
    return {name for code in _code(project, nodes) for name in _VAR.findall(code)}


def _code(project: Project, nodes: Iterable[Model | DataTest]) -> Iterator[str]:
    """Theirs, and that of every macro that they reach, other than dbt's own."""
    called: set[str] = set()
    for node in nodes:
        yield node.raw_sql
        yield from map(str, _arguments(node))
        called.update(node.macros)
    yield from (macro.sql for macro in project.macros_reached(called) if macro.package != "dbt")


def _arguments(node: Model | DataTest) -> list[object]:
    given = node.arguments if isinstance(node, DataTest) else {}
    return [value for key, value in given.items() if key != "model"]


def _yaml_of_tests(project: Project, models: Iterable[Model]) -> str:
    """dbt renders a test's `where` as it parses, so only the file still names the var."""
    paths = {test.path for model in models for test in model.tests if test.where}
    return "\n".join(_read(project, path) for path in sorted(paths))


def _read(project: Project, path: str) -> str:
    file = project.root / path if project.root else None
    return file.read_text(errors="replace") if file and file.is_file() else ""
