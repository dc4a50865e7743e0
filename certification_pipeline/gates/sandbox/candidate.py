"""The model's own SQL: whether it is one valid query, and returns what its contract says."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.parents import not_built, waiting
from certification_pipeline.gates.sandbox.rules import finding
from certification_pipeline.gates.sandbox.trial import (
    Fields,
    Inquiry,
    Trial,
    by_name,
    counted,
    error_text,
)
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Column, Model
from certification_pipeline.project.yaml_lines import Location, column_line, model_line
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding
from certification_pipeline.sql.parsing import UnparsedSql, parse_query
from certification_pipeline.sql.queries import Query, quoted, statements
from certification_pipeline.sql.redirect import references
from certification_pipeline.sql.source_lines import source_line
from certification_pipeline.warehouses.base import (
    CANDIDATE,
    Answer,
    Field,
    Probe,
    QueryError,
    Table,
)

_TEMP_FUNCTION = re.compile(r"create\s+(or\s+replace\s+)?temp(orary)?\s+(function|macro)\s", re.I)
_TABLES = ("table", "incremental")


class DoesNotBuild(Exception):
    def __init__(self, model: Model, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.finding = finding("build", message, Location(model.path, line or 1), model.label)


@dataclass(frozen=True)
class Candidate:
    query: Query
    fields: Fields
    contract: tuple[Column, ...]
    """What dbt would cast its columns to."""


def compiled_sql(model: Model, project: Project) -> str:
    if model.language != "sql":
        raise Inconclusive(
            Reason.PYTHON_MODEL, "It is a Python model, and the sandbox runs only SQL."
        )
    if (sql := project.compiled.get(model.unique_id)) is not None:
        return sql
    failure = project.why_not_compiled(model.unique_id)
    if failure.kind == "own_code":
        raise DoesNotBuild(model, f"dbt cannot compile it: {failure.message}")
    raise Inconclusive(Reason.NOT_COMPILED, f"dbt did not compile it: {failure.message}")


def temp_functions(model: Model, dialect: str) -> tuple[str, ...]:
    """The statements of the model's `sql_header`."""
    try:
        header = statements(model.config.get("sql_header") or "", dialect)
    except UnparsedSql as error:
        raise DoesNotBuild(model, f"Its `sql_header` cannot be read: {error}.") from error
    if not all(map(_TEMP_FUNCTION.match, header)):
        raise DoesNotBuild(model, "Its `sql_header` may declare temp functions and nothing else.")
    return tuple(header)


def table_of(trial: Trial, sql: object, contract: tuple[Column, ...] = ()) -> Table:
    return Table(CANDIDATE, str(sql), contract, temp_functions(trial.model, trial.dialect))


def describe(trial: Trial, sql: str) -> Candidate:
    """Asks the warehouse, at no cost."""
    model = trial.model
    try:
        query = Query.of(sql, trial.dialect)
    except UnparsedSql as error:
        raise DoesNotBuild(model, f"Its SQL does not build: {error}.") from error
    try:
        fields = _fields(trial, query)
    except QueryError as error:
        if trial.production(model.relation) is None and _reads_itself(trial, sql):
            raise waiting(trial, {model.unique_id: not_built(model)}) from error
        above = sql.count("\n", 0, sql.index(str(query)))
        line = error.line and source_line(model.raw_sql, sql, error.line + above)
        raise does_not_build(trial, error, line) from error
    is_cast = model.contract_enforced and model.materialized in _TABLES
    return Candidate(query, by_name(fields), model.columns if is_cast else ())


def _fields(trial: Trial, query: Query) -> tuple[Field, ...]:
    by = trial.model.partitioning
    try:
        return trial.session.describe(table_of(trial, query))
    except Inconclusive as refusal:
        if refusal.code != Reason.PARTITION_FILTER_REQUIRED or not by:
            raise
    # The window may give its parent the filter that it demands, as dbt does for a microbatch.
    lowest = by.integer_range[0] if by.integer_range else "'1970-01-01'"
    return trial.session.describe(
        table_of(trial, query.where(f"{quoted(by.column, trial.dialect)} >= {lowest}"))
    )


def does_not_build(trial: Trial, error: QueryError, line: int | None = None) -> DoesNotBuild:
    words = error_text(error, trial.project.compiled[trial.model.unique_id])
    return DoesNotBuild(trial.model, f"Its SQL does not build: {words}", line)


def contract_mismatches(trial: Trial, candidate: Candidate) -> Iterator[Finding]:
    model = trial.model
    if not model.contract_enforced:
        return
    nested = {column.name.rpartition(".")[0] for column in model.columns}
    if untyped := [c.name for c in model.columns if not c.data_type and c.name not in nested]:
        yield from (_mismatch(trial, name, "has no type in the contract.") for name in untyped)
        return
    try:
        fields = trial.session.describe_contract(model.columns) if model.columns else ()
    except QueryError as error:
        message = f"The warehouse refuses the contract's types: {error_text(error, '')}"
        yield finding("contract_mismatch", message, model_line(trial.project, model, "columns"))
        return
    promised = {field.name: field.type for field in fields}
    real = {field.name: field.type for field in candidate.fields.values()}
    for name in promised | real:
        if name not in real:
            yield _mismatch(trial, name, "is in the contract, and the SQL does not return it.")
        elif name not in promised:
            yield _mismatch(trial, name, "is returned by the SQL, and is not in the contract.")
        elif real[name] != promised[name]:
            yield _mismatch(trial, name, f"is {real[name]}. The contract says {promised[name]}.")


def constraint_inquiries(trial: Trial, candidate: Candidate) -> Iterator[Inquiry]:
    """One for each constraint that would stop dbt's build."""
    for constraint in trial.model.constraints if candidate.contract else ():
        if constraint.type not in trial.warehouse.enforced_constraints or not constraint.columns:
            continue
        if {name.lower() for name in constraint.columns} <= candidate.fields.keys():
            yield _constraint_inquiry(trial, constraint.type, constraint.columns)
        elif constraint.type == "not_null" and "." in constraint.columns[0]:
            yield _nested_not_null(trial, constraint.columns[0])


def _nested_not_null(trial: Trial, name: str) -> Inquiry:
    """A field is required only where the struct that holds it is not null."""
    rows, holder = f"{CANDIDATE} AS certify__table", "certify__table"
    *parents, leaf = name.split(".")
    for depth, part in enumerate(parents, start=1):
        holder = f"{holder}.{quoted(part, trial.dialect)}"
        declared = trial.model.column(".".join(parents[:depth]))
        if declared and (declared.data_type or "").lower().startswith("array"):
            rows, holder = f"{rows}, UNNEST({holder}) AS certify__{depth}", f"certify__{depth}"
    missing = f"{holder} IS NOT NULL AND {holder}.{quoted(leaf, trial.dialect)} IS NULL"
    return _breaches(trial, "not_null", name, Query(f"SELECT 1 FROM {rows} WHERE {missing}"))


def _constraint_inquiry(trial: Trial, kind: str, columns: tuple[str, ...]) -> Inquiry:
    names = [quoted(name, trial.dialect) for name in columns]
    nulls = " OR ".join(f"{name} IS NULL" for name in names)
    breaks = {
        "not_null": nulls,
        "unique": f"NOT ({nulls}) AND COUNT(*) > 1",
        "primary_key": f"{nulls} OR COUNT(*) > 1",
    }
    keys = Query(f"SELECT 1 FROM {CANDIDATE} GROUP BY {', '.join(names)} HAVING {breaks[kind]}")
    return _breaches(trial, kind, ", ".join(columns), keys)


def _breaches(trial: Trial, kind: str, name: str, keys: Query) -> Inquiry:
    def hear(answer: Answer) -> None:
        if count := answer.row["n"]:
            problem = f"breaks its `{kind}` constraint for {counted(count, 'value')}."
            trial.seen.findings.append(_mismatch(trial, name, problem))

    return Inquiry(Probe(str(keys.select("COUNT(*) AS n"))), hear, f"its `{kind}` constraint")


def _mismatch(trial: Trial, column: str, problem: str) -> Finding:
    where = column_line(trial.project, trial.model, column)
    return finding("contract_mismatch", f"`{column}` {problem}", where, column)


def _reads_itself(trial: Trial, sql: str) -> bool:
    with suppress(UnparsedSql):
        return bool(references(parse_query(sql, trial.dialect), trial.model.relation))
    return False
