"""Puts the names of columns in the place of a last select's stars."""

import re
from collections.abc import Sequence

from sqlglot import exp

from certification_pipeline.gates.static.stars import (
    parsed_stars,
    typed_line,
    written_stars,
)
from certification_pipeline.gates.static.subject import Subject
from certification_pipeline.pipeline.fix.candidate import BareCandidate
from certification_pipeline.pipeline.fix.draft import Draft


def spell_out(draft: Draft, subject: Subject, candidate: BareCandidate, source: str) -> None:
    """`source` is the text of the model's file."""
    if not (subject.query and subject.outputs.star):
        return
    if not typed_line(subject, subject.outputs.star):
        draft.declined.append("Names for the star: it is more than a plain star in its own SQL.")
        return
    stars = list(parsed_stars(subject.query))
    names = [_names(star, subject.query, candidate) for star in stars]
    forms = [subject.compiled]
    if candidate.keeps_history:
        forms.append(subject.project.incremental.get(draft.model.unique_id, subject.compiled))
    is_same = all(names) and all(
        (fields := candidate.describe(sql)) and fields == candidate.describe(_spelled(sql, names))
        for sql in forms
    )
    if is_same:
        draft.sql = _spelled(source, names)
        draft.write(f"The names of its columns in place of the star, in {draft.model.path}.")
    else:
        draft.declined.append("Names for the star: they would not give the same columns.")


def _names(star: exp.Expr, query: exp.Query, candidate: BareCandidate) -> list[str]:
    """The warehouse says what the star alone would return."""
    assert star.parent
    alone = exp.Select(expressions=[star.copy()])
    for key, holder in (
        ("with_", query),
        *((k, star.parent) for k in ("from_", "joins", "laterals")),
    ):
        alone.set(key, holder.copy().args.get(key))
    qualifier = star.sql(candidate.dialect, comments=False).partition("*")[0]
    fields = candidate.describe(alone.sql(candidate.dialect)) or ()
    return [qualifier + candidate.spelled(field.name) for field in fields]


def _spelled(sql: str, names: Sequence[Sequence[str]]) -> str:
    """One name to a line."""
    newline = "\r\n" if "\r\n" in sql else "\n"
    for star, its_names in reversed(list(zip(written_stars(sql), names, strict=True))):
        before, after = sql[: star.start], sql[star.stop :]
        line = before.rpartition("\n")[2].lstrip("\ufeff")
        margin = indent = line[: len(line) - len(line.lstrip())]
        if line.strip():
            indent += "    "
            before = before.rstrip(" \t") + newline + indent
        after = re.sub(r"(?i)\A[ \t]*(?=from\b)", newline + margin, after)
        sql = before + f",{newline}{indent}".join(its_names) + after
    return sql
