"""What is to be written for one model, and what is left to a person."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from certification_pipeline.project.nodes import Column, Model
from certification_pipeline.report.fix import Trouble

TESTS = "data_tests"


@dataclass(frozen=True)
class Edit:
    key: str
    """Such as `config.meta.owner`. The value of `TESTS` is one more test."""
    value: Any
    column: str | None = None


@dataclass
class Draft:
    model: Model
    """With the columns and the grain that it will have."""
    rules: set[str]
    """Those to mend."""
    order: Sequence[str] = ()
    """The columns as the SQL returns them, which decides where a new one is listed."""
    edits: list[Edit] = field(default_factory=list)
    sql: str | None = None
    changed: list[str] = field(default_factory=list)
    proposed: list[str] = field(default_factory=list)
    declined: list[str] = field(default_factory=list)
    trouble: Trouble | None = None

    def write(self, words: str, *edits: Edit) -> None:
        self.changed.append(words)
        self.edits += edits

    def write_grain(self, grain: Sequence[str], words: str) -> None:
        self.model = replace(self.model, meta={**self.model.meta, "grain": list(grain)})
        self.write(words, Edit("config.meta.grain", list(grain)))

    def write_columns(self, words: str, key: str, values: dict[str, Any]) -> None:
        """One key of some columns, by their names. `words` has a `{}` for those."""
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
            self.write(words.format(listed(values)), *(Edit(key, v, n) for n, v in values.items()))


def place_for(name: str, names: Sequence[str], order: Sequence[str]) -> int:
    """Among these lower-case names, after the nearest that the SQL returns before it."""
    returned = [each.lower() for each in order]
    if name.lower() not in returned:
        return len(names)
    earlier = reversed(returned[: returned.index(name.lower())])
    return next((names.index(each) + 1 for each in earlier if each in names), 0)


def listed(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)
