"""The accuracy benchmark's promises, on the public data."""

import pytest

from benchmarks import catalog_accuracy as benchmark
from certification_pipeline_tests.support import PUBLIC_DATA, needs_public_data

pytestmark = needs_public_data
ARTIFACTS = PUBLIC_DATA / "dbt-artifacts"


@pytest.mark.parametrize("source", sorted(ARTIFACTS.glob("*/")), ids=lambda source: source.name)
def test_a_project_that_built_has_no_error(source, tmp_path):
    project, catalog = benchmark.opened(*benchmark.unpacked(source, tmp_path))
    assert benchmark.false_alarms(project, catalog) == benchmark.false_alarms(project, None) == []


def test_seeded_misspellings_are_caught_and_do_not_depend_on_order(tmp_path):
    project, catalog = benchmark.opened(*benchmark.unpacked(ARTIFACTS / "bq-jira-v7", tmp_path))
    cases = benchmark.cases_of(project, catalog)
    assert len(cases) > 100
    assert cases == benchmark.cases_of(project, catalog, shuffle=1)
    assert benchmark.missed(project, catalog, cases) == []


def test_the_showcases_views_have_no_error(tmp_path):
    assert {result.status for result in benchmark.showcase_views(tmp_path).values()} == {"passed"}
