"""`certify guard`: what someone else's agent is given, and how its answer is read."""

import json
from pathlib import Path

from certification_pipeline.errors import InputError
from certification_pipeline.report.triage import Triage
from certification_pipeline.triage import briefing, schema
from certification_pipeline.triage.answers import admit
from certification_pipeline.triage.case import Case

MAX_ANSWER_CHARACTERS = 1_000_000


def task(case: Case) -> str:
    form = f"The answer's JSON Schema:\n{json.dumps(schema.Answer.model_json_schema())}"
    return f"{briefing.instructions()}\n{form}\n\n{briefing.evidence(case)}\n"


def answer_in(path: Path, case: Case) -> Triage:
    try:
        return admit(_read(path), case)
    except schema.InvalidAnswer as why:
        raise InputError(f"{path} is no valid answer: {why}.") from why


def _read(path: Path) -> object:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_ANSWER_CHARACTERS + 1)
        if len(text) > MAX_ANSWER_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_ANSWER_CHARACTERS:,} characters.")
        return json.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in UTF-8: {error}") from error
