"""Which columns of a test's failing rows may be shown.

A name proves nothing, since a test may call any value `client_id`. So a column is shown only
where the test's SQL hands on one that the policy allows, untouched, or counts rows.
"""

from collections.abc import Set

from sqlglot import exp

from certification_pipeline.compare import measures_of
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.static.outputs import sources_of
from certification_pipeline.sql.redirect import cte_named, references

_Columns = dict[str, bool]
"""Whether each column may be shown, by lower-case name."""


def showable(sandbox: Sandbox) -> set[str]:
    """The model's own columns that may be shown, in lower case."""
    model = sandbox.model
    names = [*model.grain, *measures_of(model), *sandbox.policy.sandbox.sample_columns]
    names += [model.partitioning.column] if model.partitioning else []
    return {name.lower() for name in names} - sandbox.run.pii_columns


def shown_by(test: exp.Query, sandbox: Sandbox, model_columns: Set[str]) -> set[str]:
    allowed = showable(sandbox)
    own = {name: name in allowed for name in model_columns}
    known = {id(table): own for table in references(test, sandbox.model.relation)}
    return {name for name, is_shown in _columns(test, known).items() if is_shown}


def _columns(node: exp.Expr, known: dict[int, _Columns]) -> _Columns:
    if id(node) not in known:
        known[id(node)] = {}  # a recursive CTE meets itself
        known[id(node)] = {} if _is_reshaped(node) else _trace(node, known)
    return {} if _is_reshaped(node) else known[id(node)]


def _is_reshaped(node: exp.Expr) -> bool:
    return bool(node.alias_column_names or node.args.get("pivots"))


def _trace(node: exp.Expr, known: dict[int, _Columns]) -> _Columns:
    if isinstance(node, exp.Table):
        return _columns(cte, known) if (cte := cte_named(node)) else {}
    if isinstance(node, exp.Subquery | exp.CTE):
        return _columns(node.this, known)
    if not isinstance(node, exp.Select):
        return {}
    sources = {s.alias_or_name.lower(): _columns(s, known) for s in sources_of(node)}
    columns: _Columns = {}  # of two with one name, the first keeps it
    for item in node.expressions:
        if not item.is_star and not item.find(exp.Columns):
            columns.setdefault(item.alias_or_name.lower(), _is_shown(item.unalias(), sources))
            continue
        if isinstance(item, exp.Star) and not any(item.args.values()):
            columns = next(iter(sources.values()), {}) | columns
        elif isinstance(item, exp.Column) and not any(item.this.args.values()):
            columns = sources.get(item.table.lower(), {}) | columns
        break  # what else the star brings may take any later name
    return columns


def _is_shown(value: exp.Expr, sources: dict[str, _Columns]) -> bool:
    if not isinstance(value, exp.Column):
        return isinstance(value, exp.Count)
    homes = [sources.get(value.table.lower(), {})] if value.table else sources.values()
    verdicts = [home[name] for home in homes if (name := value.name.lower()) in home]
    return bool(verdicts) and all(verdicts)
