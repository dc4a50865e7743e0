"""Whether production has caught up with the code that a model reads."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.trial import Trial, moved_column
from certification_pipeline.gates.static.outputs import outputs_of
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.sql.parsing import UnparsedSql, parse_query
from certification_pipeline.sql.queries import Query
from certification_pipeline.warehouses.base import CANDIDATE, QueryError, Table


def relations_touched(models: Sequence[Model], project: Project) -> set[Relation]:
    """The models' own tables, and those that they and their tests read."""
    parents = [key for model in models for key in (model.unique_id, *model.parents)]
    parents += [key for model in models for t in model.tests if t.enabled for key in t.parents]
    return {node.relation for node in project.tables_read(parents)}


def wait_for_parents(trial: Trial, parents: Sequence[str]) -> None:
    """Raises `Inconclusive` if a parent's table is missing, or lacks columns that its SQL has."""
    others = [n for n in trial.project.tables_read(parents) if n.unique_id != trial.model.unique_id]
    if lags := dict(_lags(trial, others)):
        raise waiting(trial, lags)


def waiting(trial: Trial, lags: dict[str, str]) -> Inconclusive:
    """`lags` says, by unique id, what each production table lacks."""
    trial.seen.waiting_for.update(lags)
    reason = f"{' '.join(lags.values())} Run again once production has been built from this code."
    return Inconclusive(Reason.WAITING_FOR_PRODUCTION, reason)


def not_built(node: Node) -> str:
    return f"{node.relation} does not exist in production."


def lacks(node: Node, columns: Iterable[str]) -> str:
    return f"{node.relation} does not have {', '.join(f'`{name}`' for name in columns)} yet."


def _lags(trial: Trial, parents: Sequence[Node]) -> Iterator[tuple[str, str]]:
    for parent in parents:
        built = trial.production(parent.relation)
        if built is None:
            yield parent.unique_id, not_built(parent)
        elif missing := [
            name
            for name in _returned_by(trial, parent)
            if name.lower() not in {*built, moved_column(parent)}
        ]:
            yield parent.unique_id, lacks(parent, missing)


def _returned_by(trial: Trial, parent: Node) -> Sequence[str]:
    """The columns of the parent's SQL at this commit, as far as they can be known."""
    sql = trial.project.compiled.get(parent.unique_id)
    names: Sequence[str] = ()
    if sql is None:
        return names
    with suppress(UnparsedSql):
        outputs = outputs_of(parse_query(sql, trial.dialect))
        names = outputs.names
        if not outputs.star:
            return names
    with suppress(UnparsedSql, QueryError, Inconclusive):  # its own parents may be out of reach
        names = [
            field.name
            for field in trial.session.describe(Table(CANDIDATE, str(Query.of(sql, trial.dialect))))
        ]
    return names
