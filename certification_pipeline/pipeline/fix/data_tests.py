"""Tests as this project's dbt wants them written."""

import re
from collections.abc import Sequence
from typing import Any

from certification_pipeline import yaml_text
from certification_pipeline.project.graph import Project
from certification_pipeline.project.workspace import Workspace

_FIRST_TO_NEST_ARGUMENTS = (1, 10, 8)
_COMBINATION = "unique_combination_of_columns"


class Syntax:
    def __init__(self, workspace: Workspace) -> None:
        project = workspace.project
        assert project.root
        settings = yaml_text.load(
            (project.root / "dbt_project.yml").read_bytes(), "dbt_project.yml"
        )
        release = tuple(map(int, re.findall(r"\d+", workspace.versions.dbt)[:3]))
        self._nests = (settings.get("flags") or {}).get(
            "require_generic_test_arguments_property", release >= _FIRST_TO_NEST_ARGUMENTS
        )
        self._combination = _combination_test(project)

    def test(self, name: str, **arguments: Any) -> dict[str, Any]:
        return {name: {"arguments": arguments} if self._nests else arguments}

    def unique_together(self, columns: Sequence[str], joined: str) -> dict[str, Any]:
        """dbt's own `unique` takes an expression, so a project needs no package for this."""
        if self._combination:
            return self.test(self._combination, combination_of_columns=list(columns))
        return {"unique": {"column_name": joined}}


def _combination_test(project: Project) -> str | None:
    packages = [
        macro.package
        for macro in project.macros.values()
        if macro.name == f"test_{_COMBINATION}"
        and re.search(r"\(\s*model\s*,\s*combination_of_columns\b", macro.sql)
    ]
    if project.name in packages:
        return _COMBINATION
    return f"{min(packages)}.{_COMBINATION}" if packages else None
