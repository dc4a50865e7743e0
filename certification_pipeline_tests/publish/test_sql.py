"""`certify sql --publish`."""

from certification_pipeline.pipeline.sql import check_files, open_checker
from certification_pipeline.publish import publish_sql
from certification_pipeline.settings import Settings
from certification_pipeline_tests.publish.scene import FEES, REPORT
from certification_pipeline_tests.support import write


def published(hub, folder, **queries):
    write(folder, {f"{name}.sql": sql for name, sql in queries.items()})
    settings = Settings(catalog=hub.url)
    checked = check_files(open_checker(settings, "bigquery", "prod", "marts"), [str(folder)])
    return publish_sql(settings, checked.outcomes)


def test_a_failure_goes_on_its_own_dataset_and_no_clean_file_hides_it(hub, tmp_path):
    joined = "select f.idd, r.id from fct_fees f cross join rpt_fees r"
    assert published(hub, tmp_path, a=joined, b="select id from fct_fees").complete
    assert hub.health(FEES)["sql.phantom_column"] == "FAILURE"
    assert hub.health(REPORT)["sql.phantom_column"] == "SUCCESS"
    assert all(check.startswith("sql.") for check in hub.health(FEES))
    assert hub.tags(FEES) == ["gold"]


def test_a_mistyped_table_marks_nothing(hub, tmp_path):
    published(hub, tmp_path, a="select id from fct_fes")
    assert hub.written == []


def test_an_outage_while_writing_is_reported(hub, tmp_path):
    hub.fail("forbidden", only="ingestProposalBatch")
    assert "catalog_forbidden" in published(hub, tmp_path, a="select id from fct_fees").lines()[0]
