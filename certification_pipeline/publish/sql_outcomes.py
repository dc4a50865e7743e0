"""`certify sql --publish`: one assertion for each catalog rule, on the datasets that it judged."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from certification_pipeline.catalogs.datahub.urns import DatasetKey
from certification_pipeline.errors import Inconclusive
from certification_pipeline.publish.assertions import (
    Assertion,
    CheckResult,
    ResultType,
    finding_details,
    millis,
    not_kept,
    shown_in,
)
from certification_pipeline.publish.delivery import Delivery
from certification_pipeline.publish.destinations import Destination, Proposal
from certification_pipeline.report import Finding

if TYPE_CHECKING:
    from certification_pipeline.gates.catalog.outcomes import DatasetOutcome

DESCRIPTIONS = {
    "phantom_column": "The SQL last checked against this table names only columns that it has.",
    "deprecated_source": "The SQL last checked does not read this table while it is deprecated.",
    "pii_propagation": "The SQL last checked writes no PII to an unmarked column of this table.",
    "unvetted_join": "The SQL last checked joins this table only on keys known to be joined on.",
}


def record_outcomes(
    destination: Destination, outcomes: Mapping[str, Sequence["DatasetOutcome"]], now: datetime
) -> Delivery:
    # All files make one result, or a clean file would hide a failing one.
    judged: dict[tuple[str, str], dict[str, list[Finding]]] = defaultdict(dict)
    for path, of_file in outcomes.items():
        for outcome in of_file:
            judged[outcome.urn, outcome.rule].setdefault(path, []).extend(outcome.findings)
    proposals: list[Proposal] = []
    assertions = []
    for (urn, rule), by_path in sorted(judged.items()):
        if result := _result(by_path, now):
            assertions.append(assertion := Assertion(urn, f"sql.{rule}"))
            proposals += assertion.declare(DESCRIPTIONS[rule])
            proposals += [assertion.report(result), assertion.show(True)]
    names = sorted({DatasetKey.of(assertion.dataset).name for assertion in assertions})
    try:
        destination.write(proposals)
        if shown_in(destination, assertions) != dict.fromkeys(assertions, True):
            raise not_kept(destination)
    except Inconclusive as problem:
        return Delivery(destination.name, undelivered=[(name, problem) for name in names])
    return Delivery(destination.name, published=names)


def _result(by_path: Mapping[str, list[Finding]], now: datetime) -> CheckResult | None:
    findings = [finding for of_file in by_path.values() for finding in of_file]
    severities = {finding.severity for finding in findings}
    if "unknown" in severities and "error" not in severities:
        return None
    details = {"files": ", ".join(sorted(by_path)), **finding_details(findings)}
    result_type: ResultType = "FAILURE" if "error" in severities else "SUCCESS"
    return CheckResult(millis(now), result_type, f"sql-{millis(now)}", details)
