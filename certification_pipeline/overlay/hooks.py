"""Sorts the statements of a model's hooks by what the sandbox can do with them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sqlglot import exp

from certification_pipeline.project.nodes import Hook, Hooks, Relation
from certification_pipeline.sql.parsing import UnparsedSql, parse
from certification_pipeline.sql.queries import statements, table
from certification_pipeline.sql.redirect import references
from certification_pipeline.warehouses.base import Warehouse
from certification_pipeline.words import shortened

_CHANGES_NO_ROW = re.compile(
    r"(grant|revoke|comment|analy[sz]e|vacuum|(force\s+)?checkpoint|begin|commit|assert|export)\b"
    r"|(create|drop)\s+(or\s+replace\s+)?(unique\s+|search\s+|vector\s+)?index\b"
    r"|alter\s+(table|view)\s[^;(]*\b(set\s+options|owner\s+to|(add|drop)\s+(primary|constraint))\b",
    re.IGNORECASE,
)
_OF_THE_SESSION = re.compile(
    r"(set|reset|use|declare|pragma|load|attach)\b|create\s+(or\s+replace\s+)?temp(orary)?\b",
    re.IGNORECASE,
)
_MAKES = re.compile(
    r"(?:create\s[\w\s]*?\b(?:function|macro|table|view|type|sequence)(?:\s+if\s+not\s+exists)?"
    r"|declare)\s+(?:\S*\.)?\W?(\w+)",
    re.IGNORECASE,
)
_EDITS = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_DEFINITIONS = (exp.Create, exp.Drop, exp.Alter, exp.TruncateTable)


class Effect(Enum):
    NONE = auto()
    SETS_UP = auto()
    """It prepares the session for the model's SQL, and the sandbox runs it."""
    CANNOT_SET_UP = auto()
    EDITS = auto()
    """It changes rows of the model's own table, and the sandbox runs it on the temp table."""
    UNCHECKED = auto()
    """It may change the table, and the sandbox cannot run it."""


@dataclass(frozen=True)
class Statement:
    sql: str
    effect: Effect
    hook: Hook
    key: str
    """The config that holds it: `sql_header`, `pre_hook` or `post_hook`."""

    def may_provide(self, sql: str) -> bool:
        """Whether it could make something that this SQL needs."""
        made = _MAKES.match(self.sql)
        return made[1].lower() in sql.lower() if made else self.effect is Effect.UNCHECKED

    def as_a_query(self, this: Relation, dialect: str) -> str | None:
        """One that is valid only if this is, where it only reads or indexes the model's table."""
        try:
            [tree] = parse(self.sql, dialect)
        except (UnparsedSql, ValueError):
            return None
        if self.key != "post_hook" or not (own := references(tree, this)):
            return None
        if isinstance(tree, exp.Create) and isinstance(index := tree.this, exp.Index):
            keys = (each.this.sql(dialect) for each in index.find_all(exp.Ordered))
            return f"SELECT {', '.join(['1', *keys])} FROM {table(this, dialect)}"
        reads_no_other = len(own) == len([*tree.find_all(exp.Table)])
        return self.sql if isinstance(tree, exp.Query) and reads_no_other else None

    def __str__(self) -> str:
        return f"`{self.key}` ({shortened(' '.join(self.hook.source.split()), 120)})"


def statements_of(hooks: Hooks, this: Relation, warehouse: Warehouse) -> Iterator[Statement]:
    keyed: dict[str, Sequence[Hook]] = {
        "pre_hook": hooks.pre,
        "sql_header": [hooks.header] if hooks.header else [],
        "post_hook": hooks.post,
    }
    for key, group in keyed.items():
        for hook in group:
            texts = _split(hook, warehouse.dialect)
            if texts is None:
                effect = Effect.CANNOT_SET_UP if key == "sql_header" else Effect.UNCHECKED
                yield Statement("", effect, hook, key)
            for sql in texts or ():
                yield Statement(sql, _effect(sql, key, this, warehouse), hook, key)


def _split(hook: Hook, dialect: str) -> list[str] | None:
    try:
        return None if hook.sql is None else statements(hook.sql, dialect)
    except UnparsedSql:
        return None


def _effect(sql: str, key: str, this: Relation, warehouse: Warehouse) -> Effect:
    if _CHANGES_NO_ROW.match(sql):
        return Effect.NONE
    reaches_the_model = key == "sql_header" or (key == "pre_hook" and warehouse.hooks_share_session)
    if reaches_the_model and warehouse.can_set_up(sql):
        return Effect.SETS_UP
    if _OF_THE_SESSION.match(sql):
        return Effect.CANNOT_SET_UP if reaches_the_model else Effect.NONE
    try:
        [tree] = parse(sql, warehouse.dialect)
    except (UnparsedSql, ValueError):
        return Effect.UNCHECKED
    if isinstance(tree, _EDITS):
        target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
        # BigQuery's DELETE needs no FROM, and then the parser keeps its table elsewhere.
        targets = [target] if target else tree.args.get("tables") or []
        if not any(references(each, this) for each in targets):
            return Effect.NONE
        # Before the build, it edits the table that the build replaces or adds to.
        return Effect.EDITS if key == "post_hook" else Effect.UNCHECKED
    if isinstance(tree, _DEFINITIONS):
        defined = [tree.this] if isinstance(tree, exp.Create) else [tree]
        return Effect.UNCHECKED if any(references(each, this) for each in defined) else Effect.NONE
    return Effect.NONE if isinstance(tree, exp.Query) else Effect.UNCHECKED
