"""GoogleSQL that sqlglot cannot parse, in words that it can. Each line stays where it was."""

import re

_PATH = r"[\w`.-]+"
_RESPELLINGS = (
    # FROM t, t.lines AS line WITH OFFSET
    (
        rf"(,|\bjoin|\bfrom)(\s+)(\w+\.{_PATH})((?:\s+as)?(?:\s+\w+)?\s+with\s+offset\b)",
        r"\1\2unnest(\3)\4",
    ),
    # FROM APPENDS(TABLE t)
    (rf"([(,]\s*)table(\s+)({_PATH})(?=\s*[,)])", r"\1(select * from\2\3)"),
)


def respelled(sql: str) -> str:
    for pattern, replacement in _RESPELLINGS:
        sql = re.sub(pattern, replacement, sql, flags=re.IGNORECASE)
    return sql
