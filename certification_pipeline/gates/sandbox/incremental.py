"""The SQL that production runs every night: the form in which `is_incremental()` is true."""

import re
from dataclasses import replace

from certification_pipeline.gates.sandbox import parents
from certification_pipeline.gates.sandbox.candidate import Candidate, fields_of
from certification_pipeline.gates.sandbox.context import Fields, Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence, Waiting, finding
from certification_pipeline.overlay import DoesNotBuild, error_text
from certification_pipeline.project.yaml_lines import Location
from certification_pipeline.reasons import Reason
from certification_pipeline.rules import rule
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.sql.redirect import redirect
from certification_pipeline.sql.source_lines import source_line
from certification_pipeline.warehouses.base import PREFIX, QueryError, by_name
from certification_pipeline.words import listed

# dbt-bigquery declares this variable in the script around the model's SQL.
_MAX_PARTITION = re.compile(r"\b_dbt_max_partition\b")


@rule("sandbox")
def incremental_sql(sandbox: Sandbox, candidate: Candidate) -> Evidence:
    """Where `is_incremental()` is true, the model's SQL is valid against the production table, and
    returns the same columns as a full refresh.

    That form runs every night, and a first build never tries it.

    Correct the SQL under `is_incremental()`.
    """
    model, project = sandbox.model, sandbox.project

    def fault(problem: str, line: int | None = None) -> Evidence:
        message = f"Where `is_incremental()` is true, {problem}"
        return Evidence.of(
            [finding(incremental_sql, message, Location(model.path, line or 1), model.label)]
        )

    if failure := project.incremental_failures.get(model.unique_id):
        if failure.kind == "own_code":
            return fault(f"dbt cannot compile it: {failure.message}")
        unchecked = f"dbt did not compile its incremental form: {failure.message}"
        if sandbox.production(model) is None:
            return Evidence.note(unchecked)
        return Evidence.doubt(Reason.NOT_COMPILED, unchecked)
    sql = project.incremental.get(model.unique_id)
    if sql is None or sql == project.compiled[model.unique_id]:
        return Evidence()
    try:
        fields, evidence = _described(sandbox, candidate, sql)
    except DoesNotBuild as error:
        return fault(str(error).replace("Its", "its", 1))
    except QueryError as error:
        above = sql[: len(sql) - len(sql.lstrip())].count("\n")
        line = error.line and source_line(model.raw_sql, sql, error.line + above)
        return fault(f"its SQL does not build: {error_text(error, sql)}", line)
    full = candidate.fields
    problems = [f"lacks `{field.name}`" for name, field in full.items() if name not in fields]
    problems += (f"adds `{field.name}`" for name, field in fields.items() if name not in full)
    problems += (
        f"gives `{field.name}` as {field.type}, not {full[name].type}"
        for name, field in fields.items()
        if model.contract_enforced and name in full and field.type != full[name].type
    )
    return evidence + fault(f"its SQL {listed(problems)}.") if problems else evidence


def _described(sandbox: Sandbox, candidate: Candidate, sql: str) -> tuple[Fields, Evidence]:
    """Against production's table, or against the candidate if that is behind this code."""
    model, overlay = sandbox.model, candidate.overlay
    if by := model.partitioning:
        start = by.integer_range[0] if by.integer_range else "'1970-01-01'"
        sql = _MAX_PARTITION.sub(f"CAST({start} AS {by.data_type or 'date'})", sql)
    query = str(overlay.query(model, sql))

    def fields(text: str) -> Fields:
        table = replace(candidate.table, name=f"{PREFIX}_incremental", sql=text, edits=())
        return by_name(fields_of(sandbox, model, table, list(overlay.tables.values())))

    built = sandbox.production(model)
    added = [field.name for name, field in candidate.fields.items() if name not in (built or {})]
    if not added:
        return fields(query), Evidence()
    try:
        on_candidate = redirect(query, sandbox.dialect, {model.relation: candidate.table.name})
    except UnparsedSql:
        on_candidate = query
    if built is None:
        return fields(on_candidate), Evidence()
    try:
        return fields(query), Evidence()
    except QueryError:
        described = fields(on_candidate)
    lack = f"{parents.lacks(model, added)} Its incremental SQL needs a full refresh first."
    if sandbox.run.certifies:
        return described, Evidence(doubts=(Waiting({model.unique_id: lack}),))
    return described, Evidence.note(lack)
