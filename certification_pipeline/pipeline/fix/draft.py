"""What is to be written for one model, and what is left to a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from certification_pipeline.project.nodes import Column, Model
from certification_pipeline.report.fix import Trouble
from certification_pipeline.words import in_backticks

TESTS = "data_tests"


@dataclass(frozen=True)
class YamlEdit:
    key: str
    """Such as `config.meta.owner`. The value of `TESTS` is one more test."""
    value: Any
    column: str | None = None


@dataclass
class Draft:
    model: Model
    """As it will be, with the columns and the grain that have been drafted so far."""
    rules: set[str]
    """The static rules that apply to it, and are not waived."""
    order: Sequence[str] = ()
    """The columns as the SQL returns them, which decides where a new one is listed."""
    edits: list[YamlEdit] = field(default_factory=list)
    sql: str | None = None
    """The new text of its file, if a star is spelled out."""
    changed: list[str] = field(default_factory=list)
    proposed: list[str] = field(default_factory=list)
    declined: list[str] = field(default_factory=list)
    trouble: Trouble | None = None

    def write(self, words: str, *edits: YamlEdit) -> None:
        self.changed.append(words)
        self.edits += edits

    def write_grain(self, grain: Sequence[str], words: str) -> None:
        self.model = replace(self.model, meta={**self.model.meta, "grain": list(grain)})
        self.write(words, YamlEdit("config.meta.grain", list(grain)))

    def write_columns(self, words: str, key: str, values: dict[str, Any]) -> None:
        """Sets one key on each column that `values` names. `words` has a `{}` for their names."""
        columns = list(self.model.columns)
        for name, value in values.items():
            names = [column.name.lower() for column in columns]
            change = {"quoted" if key == "quote" else key: value}
            if name.lower() in names:
                index = names.index(name.lower())
                columns[index] = replace(columns[index], **change)
            else:
                columns.insert(place_for(name, names, self.order), replace(Column(name), **change))
        self.model = replace(self.model, columns=tuple(columns))
        if values:
            self.write(
                words.format(in_backticks(values)),
                *(YamlEdit(key, v, n) for n, v in values.items()),
            )


def place_for(name: str, names: Sequence[str], order: Sequence[str]) -> int:
    """The index in `names`, which are in lower case, after the column that precedes it in SQL."""
    returned = [each.lower() for each in order]
    if name.lower() not in returned:
        return len(names)
    earlier = reversed(returned[: returned.index(name.lower())])
    return next((names.index(each) + 1 for each in earlier if each in names), 0)
