"""What a static rule looks at, and what it says."""

import re
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from certification_pipeline.gates.static.outputs import Outputs, outputs_of
from certification_pipeline.policy.static import StaticPolicy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Column, Model
from certification_pipeline.project.yaml_lines import Location, column_line, model_line
from certification_pipeline.sql.source_lines import source_line

_CONFIG_CALL = re.compile(r"(?:\{\{-?\s*|dbt\.)config\s*\(")


@dataclass(frozen=True, slots=True)
class Breach:
    """A finding, less what the gate knows from the rule."""

    message: str
    where: Location
    name: str | None = None
    remedy: str | None = None
    """Where the rule's own remedy would not fit."""
    evidence: tuple[str, ...] = ()
    is_caution: bool = False
    """Whether it is a warning whatever the rule's severity, since it proves no breach."""
    fix: str | None = None
    """What `certify fix` does about it, such as `adds it`."""


@dataclass(frozen=True)
class Subject:
    model: Model
    project: Project
    settings: StaticPolicy
    dialect: str
    query: exp.Query | None
    """None for a Python model, and for SQL that could not be read."""
    compiled: str = ""
    """The query's text: the model's full-refresh SQL, or its incremental SQL."""

    @cached_property
    def outputs(self) -> Outputs:
        this = ".".join(self.model.relation.parts[-2:])
        return outputs_of(self.query, spelled_out=[this]) if self.query else Outputs()

    @cached_property
    def omitted(self) -> dict[str, Column]:
        """The columns that the SQL returns and the YAML omits, by name."""
        listed = {column.name.lower() for column in self.model.columns} | self.structs
        return {name: Column(name) for name in self.outputs.names if name.lower() not in listed}

    @cached_property
    def structs(self) -> set[str]:
        """The columns whose fields the YAML lists as `parent.child`, in lower case."""
        nested = (column for column in self.model.columns if "." in column.name)
        return {parent for column in nested for parent in parents_of(column)}

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.model.columns, *self.omitted.values())

    def at(self, *keys: str) -> Location:
        return model_line(self.project, self.model, *keys)

    def at_config(self) -> Location:
        """The `config()` call in the model's file, which wins, else the `config` in its YAML."""
        if call := _CONFIG_CALL.search(self.model.raw_sql):
            return Location(self.model.path, self.model.raw_sql.count("\n", 0, call.end()) + 1)
        return self.at("config")

    def at_column(self, name: str) -> Location:
        return column_line(self.project, self.model, name)

    def at_compiled(self, line: int | None, name: str | None = None) -> Location:
        return Location(self.model.path, source_line(self.model.raw_sql, self.compiled, line, name))


def parents_of(column: Column) -> list[str]:
    """`a` and `a.b` for the nested column `a.b.c`."""
    parts = column.name.lower().split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts))]
