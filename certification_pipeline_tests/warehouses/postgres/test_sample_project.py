"""The demo's whole story, with the sample built on PostgreSQL. Each step checks its exit code."""

import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from unittest.mock import patch

from certification_pipeline.demo import catalog
from certification_pipeline.demo.production import load_sources
from certification_pipeline.demo.story import Story
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.settings import KEPT_CATALOG
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.sample import Sample
from certification_pipeline_tests.warehouses.sites import Postgres

COLUMNS = """
select table_catalog, table_schema, table_name, column_name, upper(data_type)
from information_schema.columns order by ordinal_position"""


@dataclass(frozen=True)
class OnPostgres(Sample):
    site: Postgres

    def execute(self, sql):
        self.site.execute(sql)

    def build_production(self):
        profiles = self.path / "profiles.yml"
        profiles.write_text(profiles.read_text().replace("target: prod", "target: postgres"))
        self.commit("FIN-102: Move to PostgreSQL", profiles.name)
        load_sources(sources := self.path.with_name("raw.duckdb"), datetime.now(UTC).date())
        self.site.copy_from(sources)
        # The clients with a discount tell the same story in a tenth of the time.
        self.execute("delete from raw_billing.accounts where client_id not in (7, 12, 18, 31)")
        with patch.dict(os.environ, POSTGRES_USER="builder"):
            self.dbt_run()
        self._write_catalog()

    def _write_catalog(self):
        columns, path = defaultdict(dict), self.settings.state_path / KEPT_CATALOG
        with self.site.connect() as connection:
            for *table, name, data_type in connection.execute(COLUMNS):
                columns[tuple(table)][name] = data_type
        project = load_manifest(self.path / "target" / "manifest.json", self.path)
        with patch.object(catalog, "_columns", lambda _: columns):
            catalog.write_catalog(project, None, path)
        path.write_text(path.read_text().replace("dataPlatform:duckdb", "dataPlatform:postgres"))


def test_the_story(site, tmp_path, monkeypatch):
    for name, key in (("HOST", "host"), ("DATABASE", "dbname"), ("USER", "user")):
        monkeypatch.setenv(f"POSTGRES_{name}", site.output[key])
    demo, shown = OnPostgres(tmp_path / "demo", site), []

    def certify(words):
        done = invoke(*words)
        print(done.stdout, done.stderr)
        shown.append(done.stdout)
        return done.exit_code

    Story(demo, certify).tell()

    assert "7 certified" in shown[0]
    for rule in ("production_differs", "restatement", "phantom_column", "data_test"):
        assert any(f"error    {rule} " in text for text in shown), rule

    monkeypatch.setenv("POSTGRES_USER", "builder")
    doctor = invoke("doctor", "--project-dir", demo.path)
    assert doctor.exit_code == 1
    assert "SCHEMA finance_marts, finance_staging, raw_billing, raw_custodian TO" in doctor.stdout
