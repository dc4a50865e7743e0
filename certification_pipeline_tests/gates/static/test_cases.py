import json
import shutil

import pytest

from certification_pipeline_tests.support import (
    CASES,
    PUBLIC_DATA,
    certify,
    gunzip,
    needs_public_data,
)

EXPECTED = json.loads((CASES / "static" / "expected.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(CASES / "static", tmp_path_factory.mktemp("static") / "project")


@pytest.fixture(scope="module")
def results(folder):
    done = certify("check", "--gate", "static", "--format", "json", cwd=folder)
    assert done.returncode == 1, done.stderr
    return {result["subject"]: result for result in json.loads(done.stdout)["results"]}


def errors(result):
    return [f for gate in result["gates"] for f in gate["findings"] if f["severity"] == "error"]


@pytest.mark.parametrize("subject", EXPECTED)
def test_each_case_breaks_exactly_its_rules(results, subject):
    assert {finding["rule"] for finding in errors(results[subject])} == set(EXPECTED[subject])
    assert results[subject]["verdict"] == ("failed" if EXPECTED[subject] else "passed")


def test_each_finding_has_a_real_line_and_a_remedy(results, folder):
    findings = [finding for result in results.values() for finding in errors(result)]
    assert findings
    for finding in findings:
        assert (folder / finding["path"]).read_text().splitlines()[finding["line"] - 1].strip()
        assert finding["remedy"]


@needs_public_data
def test_every_public_model_gets_a_verdict(tmp_path):
    from certification_pipeline.pipeline.check import CheckRequest, check
    from certification_pipeline.settings import Settings

    results = []
    for source in sorted(PUBLIC_DATA.glob("dbt-artifacts/*/manifest.json.gz")):
        request = CheckRequest(gates=["static"], manifest=gunzip(source, tmp_path))
        results += check(Settings(project_dir=tmp_path), request).results
    assert len(results) == 662 + 25  # the last have no compiled SQL
    assert not [r.subject for r in results if "crashed" in r.model_dump_json()]
