"""What the agent is told."""

import json
import os
import re
from importlib.resources import files

from certification_pipeline.redaction import MASK
from certification_pipeline.triage.case import Case
from certification_pipeline.words import shortened

PROMPT_VERSION = "v2"
MAX_DOCUMENT_CHARACTERS = 30_000

_SECRET_NAME = re.compile(r"SECRET|TOKEN|PASSWORD|CREDENTIAL|API_?KEY|WEBHOOK|CERTIFY_LEDGER", re.I)
_SHORTEST_SECRET = 6


def instructions() -> str:
    return files(__package__).joinpath(f"prompts/{PROMPT_VERSION}.md").read_text("utf-8")


def evidence(case: Case) -> str:
    """JSON, so that no text in it can pass for the end of a document."""
    result = case.result
    documents = [
        {"source": d.source, "ref": d.ref, "text": safe(d.excerpt, MAX_DOCUMENT_CHARACTERS)}
        for d in case.documents()
    ]
    facts = {
        "subject": result.subject,
        "table": result.relation,
        "dialect": result.platform,
        "urns": list(dict.fromkeys([*case.urns, *(e.urn for e in case.errors if e.urn)])),
        "certified_before": case.certified_fingerprint is not None,
        "owners": {"the model": case.owner} | {u.table: u.owner for u in case.upstream if u.owner},
        "standards": safe(case.standards, MAX_DOCUMENT_CHARACTERS),
        "documents": documents,
    }
    return json.dumps(facts, indent=1, ensure_ascii=False)


def safe(text: str, most: int) -> str:
    """Cut to size, and without any secret of this process that someone pasted into it."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, MASK)
    return shortened(text, most)
