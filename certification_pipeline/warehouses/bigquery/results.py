"""Reads a finished script's answers from its child jobs. The script itself returns only a DROP."""

from collections import defaultdict
from typing import Any

from google.cloud.bigquery import QueryJob

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Answer, Answers, Probe, QueryError
from certification_pipeline.warehouses.bigquery.api import Api
from certification_pipeline.warehouses.bigquery.errors import Trouble, doubt, trouble_of
from certification_pipeline.warehouses.bigquery.planning import Planned
from certification_pipeline.warehouses.bigquery.script import BUILD, steps_in


def read_answers(
    api: Api, script: QueryJob, children: list[QueryJob], plan: Planned, cap: int
) -> Answers:
    if script.error_result:
        raise _why_it_stopped(script, children)
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    errors: dict[int, Trouble] = {}
    for child in children:
        if child.error_result:
            if len(steps := steps_in(child.query or "")) == 1:
                errors[steps.pop()] = trouble_of(child.error_result, saw_data=True)
        elif _returns_rows(child):
            for row in api.rows(child):
                for name, value in row.items():
                    columns[name].append(value)

    answers: dict[Probe, Answer | Trouble] = dict(plan.refused)
    for step, estimate in ((s, batch.estimate) for batch in plan.batches for s in batch.steps):
        if len(rows := columns[step.answer]) == 1 and rows[0]:
            answers[step.probe] = Answer(rows, columns[step.sample])
        elif step.number in errors:
            answers[step.probe] = errors[step.number]
        elif (script.total_bytes_billed or 0) + estimate.at_least > cap:
            answers[step.probe] = doubt(
                Reason.CAP_EXCEEDED
            )  # the check of the running total skipped it
    return answers


def _returns_rows(child: QueryJob) -> bool:
    statistics = child.script_statistics
    is_expression = statistics is not None and statistics.evaluation_kind == "EXPRESSION"
    return child.statement_type == "SELECT" and not is_expression


def _why_it_stopped(script: QueryJob, children: list[QueryJob]) -> Trouble:
    """Only the build's own error can be the model's fault. RAISE may not keep its reason."""
    trouble = trouble_of(script.error_result, saw_data=True)
    if not isinstance(trouble, QueryError):
        return trouble
    for child in children:
        if child.error_result and (child.query or "").startswith(BUILD):
            return trouble_of(child.error_result, saw_data=True)
    return Inconclusive(
        Reason.WAREHOUSE_ERROR,
        f"The script failed outside the model's SQL. See job {script.job_id}.",
    )
