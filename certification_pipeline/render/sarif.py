"""A report as SARIF 2.1.0, which GitHub's code scanning and many editors read."""

import hashlib
import json
import posixpath
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from certification_pipeline.render.entries import hold_of
from certification_pipeline.report import Finding, Report, Result
from certification_pipeline.rules import all_rules

_LEVELS = {"error": "error", "warning": "warning", "unknown": "note", "info": "note"}

Json = dict[str, Any]


def log(report: Report, prefix: str = "") -> str:
    """`prefix` is the folder of the repository that the findings' paths start from."""
    # Code scanning ignores SARIF's suppressions, so a waived finding would be an open alert.
    found = [(f, result) for result in report.results for f in result.findings if not f.waiver]
    examples = {finding.rule: finding for finding, _ in found}
    doubts = list(_doubts(report))
    holds = [
        {"level": "warning", "message": _message(hold_of(r))} for r in report.results if r.hold
    ]
    driver = {
        "name": "certify",
        "version": version("certification-pipeline"),
        "rules": [_rule(finding) for finding in examples.values()],
    }
    run = {
        "tool": {"driver": driver},
        # With no results, only this tells a run that checked nothing from a clean one.
        "invocations": [
            {"executionSuccessful": not doubts, "toolExecutionNotifications": doubts + holds}
        ],
        "results": [_result(finding, result, prefix) for finding, result in found],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(finding: Finding) -> Json:
    if not (rule := all_rules().get(finding.rule)):
        return {"id": finding.rule, "shortDescription": {"text": "A team rule of the policy."}}
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.standard.split(". ")[0].removesuffix(".") + "."},
        "fullDescription": {"text": f"{rule.standard} {rule.why}"},
        "help": {"text": rule.remedy},
        "properties": {"tags": [rule.gate]},
    }


def _result(finding: Finding, result: Result, prefix: str) -> Json:
    # Code scanning refuses a result with no location.
    path = finding.path or result.path or result.subject
    place = {
        "artifactLocation": {"uri": _uri(posixpath.join(prefix, path))},
        "region": {"startLine": finding.line or 1},
    }
    identity = json.dumps([result.subject, finding.rule, finding.name, finding.message])
    return {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.severity],
        "message": _message(finding.message, *finding.evidence, finding.urn, finding.remedy),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"certify/v1": hashlib.sha256(identity.encode()).hexdigest()},
        "properties": {"subject": result.subject},
    }


def _doubts(report: Report) -> Iterator[Json]:
    for result in report.results:
        for gate in result.gates:
            if gate.status == "inconclusive":
                yield {
                    "level": "error",
                    "descriptor": {"id": gate.reason_code},
                    "message": _message(f"{result.subject}: {gate.reason}"),
                }


def _message(*lines: str | None) -> Json:
    """In a SARIF message, square brackets make a link and braces a placeholder."""
    escapes: dict[str, str | int | None] = {
        "\\": "\\\\",
        "[": "\\[",
        "]": "\\]",
        "{": "{{",
        "}": "}}",
    }
    return {"text": "\n".join(filter(None, lines)).translate(str.maketrans(escapes))}


def _uri(path: str) -> str:
    if Path(path).is_absolute():
        return Path(path).as_uri()
    return quote(posixpath.normpath(path), errors="surrogateescape")
