import json

import pytest

from certification_pipeline_tests.gates.catalog.checking import check
from certification_pipeline_tests.support import CASES

SHARED = [json.loads(line) for line in (CASES / "sql" / "cases.jsonl").read_text().splitlines()]


def is_expected(finding, expected):
    name = (finding.name or "").rpartition(".")[2].lower()
    return (finding.rule, finding.severity, name) == (
        expected["rule"],
        expected["severity"],
        expected.get("name", name).lower(),
    )


@pytest.mark.parametrize("case", SHARED, ids=lambda case: case["id"])
def test_case(case):
    result = check(case["sql"], home=())
    for expected in case["expect"]:
        assert any(is_expected(finding, expected) for finding in result.findings), result.findings
    assert [f for f in result.findings if f.rule in case["forbid"]] == []
    assert [f for f in result.errors if not any(is_expected(f, e) for e in case["expect"])] == []
