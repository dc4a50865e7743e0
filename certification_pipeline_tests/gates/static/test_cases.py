import json
import shutil

import pytest

from certification_pipeline.pipeline.check_manifest import check_manifest
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import (
    CASES,
    PUBLIC_DATA,
    gunzip,
    needs_public_data,
)

EXPECTED = json.loads((CASES / "static" / "expected.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(CASES / "static", tmp_path_factory.mktemp("static") / "project")


@pytest.fixture(scope="module")
def results(folder):
    done = invoke("check", "--gate", "static", "--format", "json", "--project-dir", folder)
    assert done.exit_code == 1, done.stderr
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


@pytest.mark.parametrize(
    "span", [{"start": 0, "end": 9}, {"start": "a", "end": 9, "interval": 1}, 5]
)
def test_a_mistyped_partition_range_stops_no_check(tmp_path, span):
    """dbt does not look at it until it builds the table."""
    config = {"partition_by": {"field": "x", "data_type": "int64", "range": span}}
    fct = {"unique_id": "model.p.a", "resource_type": "model", "name": "a", "config": config}
    fct |= {"original_file_path": "a.sql", "compiled_code": "select 1 as x"}
    manifest = {"metadata": {"dbt_schema_version": "/manifest/v12"}, "nodes": {"model.p.a": fct}}
    (path := tmp_path / "manifest.json").write_text(json.dumps(manifest))
    [result] = check_manifest(Settings(project_dir=tmp_path), path).results
    assert "owner" in {finding.rule for finding in result.findings}


@needs_public_data
def test_every_public_model_gets_a_verdict(tmp_path):
    results = []
    for source in sorted(PUBLIC_DATA.glob("dbt-artifacts/*/manifest.json.gz")):
        settings, manifest = Settings(project_dir=tmp_path), gunzip(source, tmp_path)
        results += check_manifest(settings, manifest, gates=["static"]).results
    assert len(results) == 662 + 25  # the last have no compiled SQL
    assert not [r.subject for r in results if "crashed" in r.model_dump_json()]
