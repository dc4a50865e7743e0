"""Masks users' data before it reaches a report, a catalog or a prompt."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from certification_pipeline.report.sandbox import Sample
from certification_pipeline.words import shortened

MASK = "***"
MAX_VALUE_CHARACTERS = 200
MAX_ERROR_CHARACTERS = 1000
SHORTEST_SECRET = 6
"""A shorter value occurs by chance, so it is masked only where it stands as a value."""

# An error can quote a value in any shape, or be nothing but a value. So a word is shown only if
# it is the query's own or is known to be the warehouse's.
_WAREHOUSE_WORDS = re.compile(
    r"u?int\d*|float\d*|(big)?numeric|decimal|double|(big|small|tiny|huge)int|integer|varchar"
    r"|bool(ean)?|string|bytes|json|uuid|array|list|struct|map|date(time)?|time(stamp)?|interval"
    r"|a|an|the|as|at|be|by|can(not|'t)?|could|does|for|from|has|have|in|is|it|must|no|not|of|on"
    r"|one|or|out|than|to|when|with|because|more|only|too|while|found|failed|expected|used"
    r"|bad|invalid|malformed|unexpected|error|binder|catalog|conversion|database|input|parser"
    r"|query|runtime|syntax|cast(ing)?|convert|parse|produced|returned|divi(de|sion)|zero"
    r"|overflow|addition|subtraction|multiplication|range|bounds|index|negative|null|scalar"
    r"|subquery|expression|element|rows?|columns?|field|format|specifier|source|destination"
    r"|table|type|values?|function|constraint|required|character|exist|name"
    r"|execute|statement|which|attached|read-only|mode"
    r"|transaction|duplicate|key|violates|unique|check|not-null|relation|new|long|varying|precision",
    re.IGNORECASE,
)
_WORD = re.compile(r"can't|[^\s'\"`:,;()\[\]{}!?]+")
_QUOTED = re.compile(r"(?<!\w)(['\"]).*\1", re.DOTALL)
_ESCAPED = {"'": r"[\\']?'", '"': r'[\\"]?"', "\\": r"\\{1,2}", "\n": r"(?:\s|\\n)"}
_MASKS = re.compile(rf"{re.escape(MASK)}(?:\W+{re.escape(MASK)})+")


def mask_error(message: str, sql: str = "") -> str:
    """A warehouse's error about data, with every value masked. Names in `sql` stay."""
    own = set(re.findall(r"[^\W\d]\w*", sql))

    def shown(word: re.Match[str]) -> str:
        bare = word[0].removesuffix(".")
        return word[0] if bare in own or _WAREHOUSE_WORDS.fullmatch(bare) else MASK

    opening = message[:MAX_ERROR_CHARACTERS].partition("\n")[0]
    return _MASKS.sub(MASK, _WORD.sub(shown, _QUOTED.sub(MASK, opening)))


def mask_values(text: str, values: Iterable[str]) -> str:
    """Each value is masked in any case, and as a literal would escape it."""
    for value in sorted(filter(None, map(str.strip, values)), key=len, reverse=True):
        pattern = "".join(_ESCAPED.get(character) or re.escape(character) for character in value)
        if len(value) < SHORTEST_SECRET:
            edge = "'" if len(value) < 4 else r"\W"  # a `1` outside quotes could be anyone's
            pattern = rf"(?<={edge}){pattern}(?={edge}|$)"
        text = re.sub(pattern, MASK, text, flags=re.IGNORECASE)
    return text


def masked_sample(rows: Sequence[Mapping[str, Any]], shown: Collection[str]) -> Sample | None:
    """`shown` names, in lower case, the only columns whose values are kept."""
    if not rows:
        return None
    columns = tuple(rows[0])
    masked = tuple(column for column in columns if column.lower() not in shown)
    cells = tuple(
        tuple(_text(row.get(column)) if column.lower() in shown else MASK for column in columns)
        for row in rows
    )
    digest = hashlib.sha256(json.dumps([columns, cells, masked]).encode()).hexdigest()
    return Sample(digest=digest, columns=columns, rows=cells, masked=masked)


def _text(value: Any) -> str | None:
    return None if value is None else shortened(str(value), MAX_VALUE_CHARACTERS)
