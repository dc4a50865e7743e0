"""Holds the queries that dbt runs while it compiles to one cap, and keeps a journal of them.

It is run in dbt's process, which may be another Python, and imports nothing from this package.
"""

import json
import re
from pathlib import Path
from typing import Any
from uuid import uuid4

_MINIMUM = 10 * 2**20
_REPEATS = re.compile(
    r"(?i)\b(call\s+[\w.`-]+\(|execute\s+immediate|end\s+(loop|while|repeat|for)\s*(\w+\s*)?(;|$))"
)


class CompileCapReached(Exception):
    pass


def read(journal: Path) -> dict[str, dict[str, Any]]:
    """The last word on each job: what it was `allowed`, what it `billed`, and if it is `over`."""
    lines = journal.read_text().splitlines() if journal.exists() else []
    return {entry["id"]: entry for entry in map(json.loads, lines)}


def spent(journal: Path) -> int:
    """A job whose bill is not known counts as all that it was allowed."""
    jobs = read(journal).values()
    return sum(job["allowed"] if job["billed"] is None else job["billed"] for job in jobs)


def install(journal: str, cap: int, labels: dict[str, str]) -> None:
    from google.api_core.exceptions import ClientError, Conflict, GoogleAPICallError
    from google.cloud.bigquery import Client, QueryJobConfig, ScriptOptions

    submit = getattr(Client.query, "unguarded", Client.query)

    def note(**entry: Any) -> None:
        with Path(journal).open("a") as file:
            print(json.dumps(entry), file=file)

    def guarded(client: Any, query: str, job_config: Any = None, **options: Any) -> Any:
        config = job_config or QueryJobConfig()
        if config.dry_run:
            return submit(client, query, config, **options)
        job_id = options["job_id"] = options.get("job_id") or str(uuid4())
        if again := read(Path(journal)).get(job_id):  # dbt retries under the same id
            note(**again | {"billed": 0})
        left = cap - spent(Path(journal))
        allowed = min(left, config.maximum_bytes_billed or left)
        if left < _MINIMUM:
            raise CompileCapReached(
                "The queries that dbt ran while compiling used up `sandbox.max_bytes_billed`."
            )
        if _REPEATS.search(query):
            raise CompileCapReached(
                "A query that dbt runs while compiling has a loop, a CALL or an EXECUTE IMMEDIATE,"
                " and no cap is sure to cover all that those run."
            )
        config.maximum_bytes_billed = allowed
        if (statements := query.rstrip("; \n").count(";") + 1) > 1:
            config.script_options = ScriptOptions(statement_byte_budget=allowed // statements)
        config.labels = {**config.labels, **labels}
        note(id=job_id, allowed=allowed, billed=None, over=False)
        try:
            job = submit(client, query, config, **options)
        except ClientError as error:
            if not isinstance(error, Conflict):
                note(id=job_id, allowed=allowed, billed=0, over=True)
            raise
        try:
            job.result(max_results=0, job_retry=None)
        except GoogleAPICallError:
            pass  # dbt meets the same error when it asks for the rows
        finally:
            if job.state == "DONE":
                statistics = job._properties.get("statistics", {})
                billed = job.total_bytes_billed or 0
                is_hidden = statistics.get("rowLevelSecurityStatistics")
                note(id=job_id, allowed=allowed, billed=None if is_hidden else billed, over=True)
        return job

    guarded.unguarded = submit  # type: ignore[attr-defined]
    Client.query = guarded  # type: ignore[assignment]
