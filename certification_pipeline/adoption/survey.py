"""What a project and its history already do, as far as a policy must know it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from certification_pipeline.gates.traceability.tickets import tickets_in
from certification_pipeline.policy.traceability import TraceabilityPolicy
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model

_MART_FOLDER = re.compile(r"(?:\d+_)?(?:(?:data_?)?marts?|gold|presentation)", re.IGNORECASE)
_STANDARD_TESTS = {
    "unique_combination_of_columns": "unique(?:_combination_of_columns|_combination)?",
    "not_null": "not_null",
    "relationships": "relationships|foreign_key",
    "accepted_values": "accepted_values",
}
_PROVES_LESS = re.compile("proportion|percent|ratio|count|threshold|not_unique|not_accepted|_if")
_TICKET_PATTERNS = (TraceabilityPolicy().ticket_pattern, r"#\d+", r"!\d+")
_COMMITS_READ = 500
_DATE = r"""["']?\d{4}-\d\d-\d\d"""
_DATE_DEFAULT = re.compile(rf"""\bvar\(\s*["'](\w+)["']\s*,\s*{_DATE}""")
_DATE_SETTING = re.compile(rf"""^\s+["']?(\w+)["']?:\s*{_DATE}""", re.MULTILINE)


class Tickets(NamedTuple):
    pattern: str
    citing: int
    commits: int


def marts(project: Project) -> list[str]:
    """Globs for the folders that are named as marts, else for those of `fct_` and `dim_` models."""
    models = _own(project)
    named = {folder for model in models if (folder := _mart_folder(model))}
    facts = (m for m in models if m.name.lower().startswith(("fct_", "fact_", "dim_", "rpt_")))
    folders = named or {PurePosixPath(model.path).parent for model in facts}
    folders = folders or {PurePosixPath(PurePosixPath(model.path).parts[0]) for model in models}
    outermost = (folder for folder in folders if folders.isdisjoint(folder.parents))
    return sorted(re.sub(r"[][*]", "?", str(folder)) + "/**" for folder in outermost)


def _mart_folder(model: Model) -> PurePosixPath | None:
    folders = reversed(PurePosixPath(model.path).parents)
    return next((folder for folder in folders if _MART_FOLDER.fullmatch(folder.name)), None)


def _own(project: Project) -> list[Model]:
    models = list(project.models.values())
    return [model for model in models if model.package == project.name] or models


def aliases_in_use(project: Project) -> dict[str, list[str]]:
    """Tests whose names say that they do the job of a required one."""
    used = {test.generic for model in _own(project) for test in model.tests if test.generic}
    candidates = sorted(
        name for name in used - {"unique", *_STANDARD_TESTS} if not _PROVES_LESS.search(name)
    )
    aliases = {
        required: [name for name in candidates if re.search(f"(?:^|_)(?:{words})(?:_|$)", name)]
        for required, words in _STANDARD_TESTS.items()
    }
    own = {macro.name for macro in project.macros.values() if macro.package == project.name}
    return {
        required: ours
        for required, names in aliases.items()
        if (ours := [name for name in names if f"test_{name}" in own])
    }


def date_vars(project: Project) -> list[str]:
    """Vars that stand at a fixed date, under which a test may see no recent row."""
    found = Counter(name for text in _code(project) for name in _DATE_DEFAULT.findall(text))
    if project.root and (file := project.root / "dbt_project.yml").is_file():
        block = re.search(r"(?ms)^vars:(.*?)(?=^\w|\Z)", file.read_text(errors="replace"))
        found.update(_DATE_SETTING.findall(block[1]) if block else ())
    return [name for name, _ in found.most_common()]


def _code(project: Project) -> Iterator[str]:
    yield from (macro.sql for macro in project.macros.values() if macro.package == project.name)
    for model in _own(project):
        yield from (model.raw_sql, *(test.raw_sql for test in model.tests))


def tickets(repository: Repository) -> Tickets:
    """The pattern that most commits of the main line cite."""
    log = repository.text(
        *("log", "--first-parent", "-z", "--format=%B", f"--max-count={_COMMITS_READ}", "HEAD"),
        *("--", repository.prefix or "."),
    )
    messages = [message for message in log.split("\0") if message]
    counted = (Tickets(p, _citing(p, messages), len(messages)) for p in _TICKET_PATTERNS)
    return max(counted, key=lambda each: each.citing)


def _citing(pattern: str, messages: Sequence[str]) -> int:
    return sum(map(bool, tickets_in(messages, TraceabilityPolicy(ticket_pattern=pattern))))
