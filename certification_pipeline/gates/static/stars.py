"""The stars of a model's last select, as they stand in its text."""

import re
from collections.abc import Iterator

from sqlglot import exp

from certification_pipeline.gates.static.subject import Subject

_SILENT = (
    r"\{#.*?#\}|/\*.*?\*/|--[^\n]*"
    r"|\{%-?\s*(?:set\s+\w+\s*-?%\}.*?endset|call\b.*?endcall)\s*-?%\}|\{%.*?%\}"
)
_OPAQUE = re.compile(rf"""({_SILENT})|\{{\{{.*?\}}\}}|'[^']*'|"[^"]*"|`[^`]*`""", re.DOTALL)
_STAR = re.compile(
    r"(?:\bselect\b\s*(?:distinct\b|all\b)?|,)\s*"
    r"((?:\w+\.)*\*(?:\s*(?:except|exclude)\s*\([\w\s,]*\)|\s*exclude\s+\w+)?)"
    r"(?=\s*(?:,|from\b))",
    re.IGNORECASE,
)


def written_stars(sql: str) -> list[slice]:
    """Those outside any brackets, with their qualifiers and exclusions. The SQL may be Jinja."""
    code = _OPAQUE.sub(lambda found: (" " if found[1] else "_") * len(found[0]), sql)
    stars = (slice(*found.span(1)) for found in _STAR.finditer(code))
    return [s for s in stars if code.count("(", 0, s.start) == code.count(")", 0, s.start)]


def parsed_stars(query: exp.Expr) -> Iterator[exp.Expr]:
    """The same ones, in the same order."""
    if isinstance(query, exp.SetOperation):
        yield from parsed_stars(query.this)
        yield from parsed_stars(query.expression)
    elif isinstance(query, exp.Select):
        yield from (item for item in query.expressions if item.is_star)


def typed_line(subject: Subject, star: exp.Expr) -> int | None:
    """None unless the author typed each of the stars, so that names can take their place."""
    source = subject.model.raw_sql
    typed = written_stars(source)
    parsed = list(parsed_stars(subject.query)) if subject.query else []
    incremental = subject.project.incremental.get(subject.model.unique_id, subject.compiled)
    rendered = (
        [sql[each] for each in written_stars(sql)] for sql in (subject.compiled, incremental)
    )
    if len(parsed) != len(typed) or any(stars != [source[t] for t in typed] for stars in rendered):
        return None
    own = (at for at, item in zip(typed, parsed, strict=True) if star is item or star is item.this)
    return source.count("\n", 0, at.start) + 1 if (at := next(own, None)) else None
