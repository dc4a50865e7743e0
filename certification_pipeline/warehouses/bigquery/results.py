"""Reads a finished script's answers from its child jobs. The script itself returns only a DROP."""

from collections.abc import Sequence
from typing import Any

from google.cloud.bigquery import QueryJob

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import FLAGGED, Answer, Answers, Probe, QueryError
from certification_pipeline.warehouses.bigquery import script
from certification_pipeline.warehouses.bigquery.api import Api
from certification_pipeline.warehouses.bigquery.errors import Trouble, doubt, trouble_of
from certification_pipeline.warehouses.bigquery.script import Batch, Shares, Task, Write

_WRITES = ("CREATE_TABLE_AS_SELECT", "INSERT", "UPDATE", "DELETE", "MERGE")


def read(api: Api, job: QueryJob, children: list[QueryJob], ran: Shares) -> tuple[int, Answers]:
    """How many of the tasks were done, and their answers."""
    if job.error_result:
        raise _why_it_stopped(job, children, ran.tasks)
    columns: dict[str, list[Any]] = {}
    errors: dict[int, Trouble] = {}
    for child in children:  # the newest first
        if child.error_result:
            if len(numbers := script.questions_in(child.query or "")) == 1:
                errors.setdefault(numbers.pop(), trouble_of(child.error_result, saw_data=True))
        elif _returns_rows(child):
            for name, values in api.columns(child).items():
                columns[name] = [value for value in values if value is not None]
    if not columns.get(script.DONE):
        raise _unreadable(job)

    [done] = columns[script.DONE]
    ran_out = ran.room is not None and (job.total_bytes_billed or 0) > ran.room
    answers: dict[Probe, Answer | Trouble] = {}
    for question in (q for t in ran.tasks[:done] if isinstance(t, Batch) for q in t.questions):
        probe, rows = question.probe, columns.get(question.answer)
        if rows is not None and (probe.many or len(rows) == 1):
            is_flagged = any(row.get(FLAGGED) for row in rows)
            answers[probe] = Answer(rows, columns.get(question.sample, []) if is_flagged else [])
        elif question.number in errors:
            answers[probe] = errors[question.number]
        elif ran_out:  # before it could be asked alone
            answers[probe] = doubt(Reason.CAP_EXCEEDED)
    return done, answers


def _returns_rows(child: QueryJob) -> bool:
    statistics = child.script_statistics
    is_expression = statistics is not None and statistics.evaluation_kind == "EXPRESSION"
    return child.statement_type == "SELECT" and not is_expression


def _why_it_stopped(job: QueryJob, children: list[QueryJob], tasks: Sequence[Task]) -> Trouble:
    """Only a write's own error can be the model's fault. RAISE may not keep its reason."""
    trouble = trouble_of(job.error_result, saw_data=True)
    if not isinstance(trouble, QueryError):
        return trouble
    written = sum(each.statement_type in _WRITES and not each.error_result for each in children)
    failed = next((child for child in children if child.error_result), None)
    write = next(iter(tasks[written:]), None)
    if not failed or not isinstance(write, Write):
        return _unreadable(job)
    trouble = trouble_of(failed.error_result, saw_data=True)
    if isinstance(trouble, QueryError):
        trouble.table, trouble.part, trouble.line = write.table.name, write.part, None
        if write.part == "edit":
            trouble.statement = write.sql
        elif "Required field" in str(trouble):
            trouble.part = "constraint"
    return trouble


def _unreadable(job: QueryJob) -> Inconclusive:
    reason = f"The script failed outside the model's SQL. See job {job.job_id}."
    return Inconclusive(Reason.WAREHOUSE_ERROR, reason)
