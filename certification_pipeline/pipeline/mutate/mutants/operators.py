"""The mistakes that people make in SQL. A docstring, which users see, names the test for each."""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as T

from certification_pipeline.pipeline.mutate.mutants.tokens import Mistake, Tokenized

Mistakes = Iterator[Mistake]
Types = Mapping[str, str]
"""Of the columns that could be taken for each other, by lower-case name."""

_FUNCTIONS = {
    "sum": "max",
    "avg": "max",
    "max": "min",
    "min": "max",
    "greatest": "least",
    "least": "greatest",
    "floor": "ceil",
    "ceil": "floor",
    "lag": "lead",
    "lead": "lag",
    "row_number": "rank",
    "rank": "dense_rank",
}
_NUMBER = re.compile(r"\d+(?:\.(\d+))?")


def join_kind(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with a row that has no match in the joined table, or a tie-out of row counts."""
    for join in code.find(T.JOIN):
        start = join.start - code.is_at(join.start - 1, T.OUTER) - 1
        kind = code.tokens[start].token_type
        if kind in (T.LEFT, T.RIGHT, T.FULL, T.INNER):
            yield Mistake(range(start, join.stop), "left join" if kind == T.INNER else "inner join")
        elif kind not in (T.CROSS, T.SEMI, T.ANTI, T.POSITIONAL):
            yield Mistake(join, "left join")


def join_condition(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with a row that meets all of the join's conditions but this one."""
    for join in code.tree.find_all(exp.Join):
        if on := join.args.get("on"):
            yield from _each_dropped(code, on)


def filter_dropped(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with a row that only this condition decides, or a tie-out to the source."""
    for clause in code.tree.find_all(exp.Where, exp.Having, exp.Qualify):
        yield from _each_dropped(code, clause.this)


def filter_negated(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with one row that meets this condition, and one that does not."""
    for clause in code.tree.find_all(exp.Where, exp.Having, exp.Qualify):
        for term in _terms(clause.this, exp.And):
            span = code.span(term)
            yield Mistake(span, "not (", span, ")", crosses=_pairs_rows(term))


def boundary(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with a row that lies exactly on the boundary."""
    for node in code.tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE):
        yield from _other_sign(code, node, {"<": "<=", "<=": "<", ">": ">=", ">=": ">"})
    for between in code.tree.find_all(exp.Between):
        span, value = code.span(between), code.text(code.span(between.this))
        for end in (code.text(code.span(between.args[key])) for key in ("low", "high")):
            if value and end and not between.find(exp.Query):
                yield Mistake(span, "(", span, f" and {value} <> {end})")


def comparison_reversed(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with a row on each side of the boundary."""
    for node in code.tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE):
        yield from _other_sign(code, node, {"<": ">", "<=": ">=", ">": "<", ">=": "<="})


def arithmetic(code: Tokenized, _: Types) -> Mistakes:
    """A unit test whose amount is worked out from the rule, with no term that is 0 or 1."""
    for node in code.tree.find_all(exp.Add, exp.Sub, exp.Mul, exp.Div):
        yield from _other_sign(code, node, {"+": "-", "-": "+", "*": "/", "/": "*"})


def term_dropped(code: Tokenized, _: Types) -> Mistakes:
    """A unit test in which this term, floor or ceiling decides the amount."""
    for node in code.tree.find_all(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Greatest, exp.Least):
        is_a_choice = isinstance(node, exp.Func)
        for term in node.iter_expressions() if is_a_choice else [node.this]:
            yield from _in_place_of(code, node, term)


def constant(code: Tokenized, _: Types) -> Mistakes:
    """A unit test whose expected value is worked out from the rule that sets this number."""
    others = {code.token_of(n) for n in code.tree.find_all(exp.Literal) if not _is_an_amount(n)}
    quoted = (run[1:] for kind in (T.INTERVAL, T.DECIMAL) for run in code.find(kind, T.STRING))
    for span in (*code.find(T.NUMBER), *quoted):
        if span not in others and not code.is_at(span.start - 1, T.DOT):
            yield Mistake(span, _NUMBER.sub(_one_more, code.text(span), count=1))


def rounding(code: Tokenized, _: Types) -> Mistakes:
    """A unit test whose amount needs its last decimal place."""
    for node in code.tree.find_all(exp.Round):
        scale = node.args.get("decimals")
        if scale and scale.is_int and (call := code.span(node)) and (at := code.token_of(scale)):
            rest = code.text(range(at.stop, call.stop))
            yield Mistake(call, "", range(call.start, at.start), f" {abs(scale.to_py() - 1)}{rest}")


def function(code: Tokenized, _: Types) -> Mistakes:
    """A unit test that gives this function several different values."""
    for bracket in code.find(T.L_PAREN):
        name = range(bracket.start - 1, bracket.start)
        if other := _FUNCTIONS.get(code.text(name).lower()):
            yield Mistake(name, other)


def guard_dropped(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with the missing, zero or negative value that this is there for."""
    for node in code.tree.find_all(exp.Coalesce, exp.Nullif, exp.Abs, exp.Neg):
        yield from _in_place_of(code, node, node.this)


def duplicates(code: Tokenized, _: Types) -> Mistakes:
    """A unit test in which the same row comes twice."""
    for opening in (T.SELECT, T.L_PAREN):
        for run in code.find(opening, T.DISTINCT):
            if not code.is_at(run.stop, T.ON):
                yield Mistake(run, kept=run[:1])
    for union in code.find(T.UNION):
        is_all = code.is_at(union.stop, T.ALL)
        span = range(union.start, union.stop + (is_all or code.is_at(union.stop, T.DISTINCT)))
        yield Mistake(span, "union distinct" if is_all else "union all")


def branch_dropped(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with a row for this branch, and for each of its conditions one that fails it."""
    for branch in code.tree.find_all(exp.If):
        condition = branch.this
        if isinstance(branch.parent, exp.Case) and branch.parent.this:
            yield Mistake(code.span(condition), "null")
        else:
            yield Mistake(code.span(condition), "false")
            yield from _each_dropped(code, condition)


def other_column(code: Tokenized, types: Types) -> Mistakes:
    """A unit test in which the two columns differ, or a tie-out of this column to its source."""
    for select in code.tree.find_all(exp.Select):
        columns = [c for c in select.find_all(exp.Column, bfs=False) if c.parent_select is select]
        alike = [column for column in columns if column.name.lower() in types]
        for column in filter(_can_be_another, alike):
            name = column.name.lower()
            others = (c for c in alike if c.table == column.table and c.name.lower() != name)
            other = next((c for c in others if types[c.name.lower()] == types[name]), None)
            if other and (text := code.text(code.span(other))):
                alias = code.text(code.token_of(column.this)) if column.parent is select else ""
                yield Mistake(code.span(column), f"{text} as {alias}" if alias else text)


def window(code: Tokenized, _: Types) -> Mistakes:
    """A unit test with several rows in each of several of the window's partitions."""
    for node in code.tree.find_all(exp.Window):
        for key in node.args.get("partition_by") or ():
            span = code.span(key)
            yield Mistake(span, "(", span, ") is null")
        for key in node.args["order"].expressions if node.args.get("order") else ():
            if span := code.span(key.this):
                is_stated = code.is_at(span.stop, T.ASC) or code.is_at(span.stop, T.DESC)
                direction = " asc" if key.args.get("desc") else " desc"
                yield Mistake(range(span.start, span.stop + is_stated), "", span, direction)


OPERATORS: tuple[Callable[[Tokenized, Types], Mistakes], ...] = (
    arithmetic,
    term_dropped,
    constant,
    boundary,
    comparison_reversed,
    join_kind,
    join_condition,
    filter_dropped,
    filter_negated,
    function,
    guard_dropped,
    duplicates,
    branch_dropped,
    other_column,
    rounding,
    window,
)


def _terms(condition: exp.Expr, joined_by: type[exp.Connector]) -> list[exp.Expr]:
    inner = condition.unnest()
    return list(inner.flatten()) if isinstance(inner, joined_by) else [condition]


def _each_dropped(code: Tokenized, condition: exp.Expr) -> Mistakes:
    terms = _terms(condition, exp.And)
    pairing = list(filter(_pairs_rows, terms))
    for term in terms:
        yield Mistake(code.span(term), "true", crosses=pairing == [term])
        if (either := _terms(term, exp.Or))[1:]:
            yield from (Mistake(code.span(each), "false") for each in either)


def _pairs_rows(term: exp.Expr) -> bool:
    """Whether it can be what keeps a join from giving every pair of rows."""
    is_equality = isinstance(term, exp.EQ | exp.NullSafeEQ)
    return is_equality and all(side.find(exp.Column) for side in term.iter_expressions())


def _in_place_of(code: Tokenized, node: exp.Expr, part: exp.Expr) -> Mistakes:
    if kept := code.span(part):
        needs_brackets = isinstance(part, exp.Binary) and not isinstance(node, exp.Binary)
        yield Mistake(code.span(node), "(" * needs_brackets, kept, ")" * needs_brackets)


def _other_sign(code: Tokenized, node: exp.Binary, signs: Mapping[str, str]) -> Mistakes:
    """Only one side need be found: `current_date` has no place of its own."""
    if whole := code.span(node):
        right = code.span(node.right)
        at = right.start - 1 if right else code.span(node.left).stop
        if other := signs.get(code.tokens[at].text):
            yield Mistake(range(at, whole.stop), f"{other} ", range(at + 1, whole.stop))


def _is_an_amount(number: exp.Literal) -> bool:
    """And not a type's size, a column's position, a scale, or the 1 of `count(1)`."""
    parent = number.parent
    is_unread = isinstance(parent, exp.Select) and isinstance(parent.parent, exp.Exists)
    is_other = isinstance(parent, exp.DataTypeParam | exp.Group | exp.Ordered | exp.Count)
    return not (is_unread or is_other or number.arg_key == "decimals")


def _one_more(number: re.Match[str]) -> str:
    """In its last place."""
    value = Decimal(number[0])
    return f"{value + Decimal(1).scaleb(-len(number[1] or '')):f}"


def _can_be_another(column: exp.Column) -> bool:
    """It bounds a range, or is in the select list where another does not break a GROUP BY."""
    if isinstance(column.parent, exp.LT | exp.LTE | exp.GT | exp.GTE | exp.Between):
        return True
    select = column.parent_select
    item: exp.Expr = column
    while item.parent and item.parent is not select:
        item = item.parent
    is_a_key = select and select.args.get("group") and not column.find_ancestor(exp.AggFunc)
    return item.arg_key == "expressions" and not is_a_key
