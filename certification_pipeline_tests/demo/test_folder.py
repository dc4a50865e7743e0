from certification_pipeline.ledger import Ledger
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.sample import ACCRUALS_SQL, certified_sample
from certification_pipeline_tests.support import write


def test_it_leaves_a_folder_that_it_did_not_make(tmp_path):
    write(tmp_path, {"dbt_project.yml": "name: mine"})
    done = invoke("demo", "--dir", tmp_path)
    assert (done.exit_code, "did not make" in done.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["dbt_project.yml"]


def test_a_second_demo_starts_afresh_and_loses_nothing(tmp_path):
    demo = certified_sample(tmp_path)
    write(demo.path, {ACCRUALS_SQL: "select 'mine'", "notes.txt": "Mine too."})
    earlier = demo.build()
    assert (earlier / ACCRUALS_SQL).read_text() == "select 'mine'"
    assert (demo.path / "notes.txt").read_text() == "Mine too."
    assert "discount" in (demo.path / ACCRUALS_SQL).read_text()
    with Ledger.of(demo.settings) as ledger:
        assert ledger.states() == {}
