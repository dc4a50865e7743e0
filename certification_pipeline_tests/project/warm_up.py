"""Imported once, by the process that `warm_dbt` forks. Does the work that every parse repeats."""

import gc
import multiprocessing
import tempfile
from pathlib import Path

gc.disable()


def _warm_up():
    from dbt import mp_context
    from dbt.cli.main import dbtRunner
    from dbt_common.tests import enable_test_caching

    import certification_pipeline.project.dbt_worker.worker  # noqa: F401

    enable_test_caching()  # of parsed Jinja, by its text
    mp_context._MP_CONTEXT = multiprocessing.get_context("fork")  # whose locks need no clean-up
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "models").mkdir()
        (folder / "dbt_project.yml").write_text("{name: warm, profile: warm}")
        (folder / "profiles.yml").write_text("warm: {outputs: {default: {type: duckdb}}}")
        (folder / "models/a.sql").write_text("select {{ 1 }} as b")
        (folder / "models/a.yml").write_text(
            "{models: [{name: a, columns: [{name: b, data_tests: [unique]}]}],"
            " sources: [{name: c, tables: [{name: d}]}]}"
        )
        # The static parser starts a pool of threads, for which a fork would wait for ever.
        flags = ["--no-static-parser", "--log-level", "none", "--log-level-file", "none"]
        for _ in "in full", "from its cache":
            dbtRunner().invoke(["parse", "--project-dir", name, "--profiles-dir", name, *flags])


_warm_up()
gc.freeze()
