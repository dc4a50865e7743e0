"""Writes the parts of the manual that come from the code. `make docs` runs it; a test checks it."""

import json
import re
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

# Only the manual needs the fields' docstrings, and reading them would slow every command's start.
BaseModel.model_config["use_attribute_docstrings"] = True

from certification_pipeline.policy import Policy  # noqa: E402
from certification_pipeline.reasons import Reason  # noqa: E402
from certification_pipeline.report import GATES, Report  # noqa: E402
from certification_pipeline.rules import rules_of  # noqa: E402

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def keys(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        inner = (field.annotation, *get_args(field.annotation))
        nested = next((t for t in inner if isinstance(t, type) and issubclass(t, BaseModel)), None)
        if field.description:
            default = field.get_default(call_default_factory=True)
            if field.is_required() or isinstance(default, BaseModel):
                shown = "required" if field.is_required() else ""
            else:
                shown = f"`{json.dumps(to_jsonable_python(default))}`"
            yield row(f"`{prefix}{name}`", shown, field.description)
        if nested and not prefix.startswith("overrides"):
            yield from keys(nested, f"{prefix}{name}{'' if nested is field.annotation else '[]'}.")


def policy() -> Iterator[str]:
    yield from (row("Key", "Default", "Meaning"), "|---|---|---|", *keys(Policy))


def rules() -> Iterator[str]:
    for gate in GATES:
        yield f"## The {gate} gate\n"
        for rule in rules_of(gate):
            yield f"### {rule.id}\n\n{rule.standard}\n"
            yield f"**Why.** {rule.why}\n\n**What to do.** {rule.remedy}\n"


def reasons() -> Iterator[str]:
    yield from (row("Reason code", "What to do"), "|---|---|")
    for advice, codes in groupby(Reason, key=lambda reason: reason.advice):
        yield row(", ".join(f"`{code}`" for code in codes), advice.what_to_do)


def pages() -> dict[Path, str]:
    """Each file, as it should be."""
    blocks = {block.__name__: "\n".join(block()) + "\n" for block in (policy, rules, reasons)}
    filled = {
        page: BLOCK.sub(lambda found: found[1] + blocks[found[2]] + found[3], page.read_text())
        for page in DOCS.glob("*.md")
    }
    schema = json.dumps(Report.model_json_schema(), indent=1)
    return filled | {DOCS / "report.schema.json": f"{schema}\n"}


if __name__ == "__main__":
    for path, text in pages().items():
        if not path.exists() or path.read_text() != text:
            if "--check" in sys.argv:
                sys.exit(f"{path.name} is out of date. Run `make docs`.")
            path.write_text(text)
