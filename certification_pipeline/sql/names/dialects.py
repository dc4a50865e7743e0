"""How the warehouses differ in what a name may mean."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

from certification_pipeline.sql.names.values import Name


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_KEYWORDS = _words("default current_date current_time current_timestamp current_datetime")
_SESSION_KEYWORDS = _words("current_user current_role current_schema localtime localtimestamp")
_ALL_KEYWORDS = (
    _KEYWORDS | _SESSION_KEYWORDS | _words("user session_user system_user current_catalog sysdate")
)

KEYWORD_ARGUMENTS = _words(
    "nanosecond microsecond millisecond second minute hour day dayofweek dayofyear week isoweek "
    "month quarter year isoyear date time datetime epoch "
    "sunday monday tuesday wednesday thursday friday saturday nfc nfkc nfd nfkd"
)

_AFTER_SELECT = _words("group having qualify order distinct windows")
_EVERYWHERE = _AFTER_SELECT | {"expressions", "joins", "connect"}


@dataclass(frozen=True)
class Dialect:
    """The defaults are for a warehouse that is not listed, and allow whatever any might."""

    id: str
    fold: Callable[[str], str] | None = None
    """What becomes of an unquoted name, where case matters."""
    aliases_in: frozenset[str] = _EVERYWHERE
    """The clauses that see the select list's aliases, by sqlglot's names for them.
    WHERE sees them wherever the select list itself does."""
    sees_later_aliases: bool = True
    """Whether FROM and the select list may use an alias that is defined further on."""
    pseudo_columns: frozenset[str] = _words("rowid rownum")
    keywords: frozenset[str] = _ALL_KEYWORDS
    """Values that are written like columns."""
    has_row_values: bool = True
    """Whether a table's alias is also a value."""
    has_struct_dots: bool = True
    """Whether `a.b` may be a field of the column `a`."""
    is_strict: bool = False
    """Whether LATERAL and RECURSIVE must be written, and an inner alias hides an outer one."""
    unaliased_names: str = ".*"
    """A pattern for the names that it may give to an expression with no alias."""
    values_column: Callable[[int], str] = lambda index: f"column{index + 1}"

    def name(self, identifier: exp.Expr) -> Name:
        text = identifier.name
        if self.fold is None:
            return Name(text, text.lower(), False)
        return Name(text if identifier.args.get("quoted") else self.fold(text), text.lower(), True)


_LISTED = (
    Dialect(
        "bigquery",
        keywords=_KEYWORDS,
        sees_later_aliases=False,
        aliases_in=_AFTER_SELECT,
        pseudo_columns=_words(
            "_partitiontime _partitiondate _file_name _change_type _change_sequence_number"
        ),
        is_strict=True,
        unaliased_names=r"f\d+_",
    ),
    Dialect(
        "snowflake",
        keywords=_KEYWORDS | _SESSION_KEYWORDS,
        fold=str.upper,
        pseudo_columns=_words(
            "metadata$action metadata$isupdate metadata$row_id metadata$filename "
            "metadata$file_row_number metadata$file_last_modified metadata$row_last_commit_time"
        ),
        has_row_values=False,
        has_struct_dots=False,
        unaliased_names=r".*\W.*|\d+|null|true|false",
    ),
    Dialect(
        "postgres",
        sees_later_aliases=False,
        fold=str.lower,
        has_struct_dots=False,
        aliases_in=_words("group order distinct"),
        pseudo_columns=_words("ctid xmin xmax cmin cmax tableoid"),
        is_strict=True,
    ),
    Dialect(
        "duckdb",
        sees_later_aliases=False,
        pseudo_columns=_words("rowid"),
        unaliased_names=r".*\W.*|\d+|null",
        values_column=lambda index: f"col{index}",
    ),
)


def dialect_named(name: str) -> Dialect:
    return next((dialect for dialect in _LISTED if dialect.id == name), Dialect(name))
