"""Names that stand for nothing, and the patch for those with exactly one near miss."""

import re
from dataclasses import dataclass

from certification_pipeline.gates.catalog.spelling import is_near_miss
from certification_pipeline.report import Finding
from certification_pipeline.triage.case import Case
from certification_pipeline.triage.patches import diff_of

_FROM_THE_WAREHOUSE = ("build", "incremental_sql")
# How DuckDB, BigQuery and PostgreSQL say that a column is missing. The real names follow.
_MISSING = re.compile(
    r'(?:Referenced column|does not have a column named|Column) "([^"]+)"(?! referenced| must)'
    r"|Unrecognized name: (\w+)|Name (\w+) not found inside"
    r'|column (?:\w+\.)?"?(\w+)"? does not exist'
)
_OFFERED = re.compile(r'"(?:\w+\.(?=\w))?([^"]+)"|(\w+)\?')


@dataclass(frozen=True)
class BadName:
    name: str
    near_misses: tuple[str, ...]
    finding: Finding


def bad_name(finding: Finding) -> BadName | None:
    if finding.rule in ("phantom_column", "phantom_table") and finding.name:
        name = finding.name.rpartition(".")[2] if finding.rule == "phantom_table" else finding.name
        return BadName(name, finding.near_misses or (), finding)
    if finding.rule in _FROM_THE_WAREHOUSE and (missing := _MISSING.search(finding.message)):
        name = next(filter(None, missing.groups()))
        offered = {a or b for a, b in _OFFERED.findall(finding.message, missing.end())}
        return BadName(name, tuple(real for real in offered if is_near_miss(name, real)), finding)
    return None


def repair(case: Case, names: list[BadName]) -> str | None:
    """A patch that changes each name on the line that it was found on, and nothing else."""
    mended = dict(case.files)
    for bad in names:
        path = f"{case.prefix}{bad.finding.path}"
        if len(bad.near_misses) != 1 or path not in mended:
            return None
        word = re.compile(rf"(?<!\w){re.escape(bad.name)}(?!\w)", re.IGNORECASE)
        lines = mended[path].split("\n")
        # A warehouse reports only the first place.
        is_first_only = bad.finding.rule in _FROM_THE_WAREHOUSE
        numbers = range(len(lines)) if is_first_only else [(bad.finding.line or 1) - 1]
        for number in numbers:
            lines[number] = word.sub(bad.near_misses[0].replace("\\", r"\\"), lines[number])
        mended[path] = "\n".join(lines)
    return "".join(diff_of(path, case.files[path], mended[path]) for path in mended) or None
