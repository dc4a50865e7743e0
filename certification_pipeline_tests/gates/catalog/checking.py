"""The catalog gate on SQL text, and on projects that are written out by hand."""

from datetime import date

from certification_pipeline.catalogs import open_catalog
from certification_pipeline.catalogs.datahub.catalog import DataHubCatalog
from certification_pipeline.catalogs.datahub.file import FileStore
from certification_pipeline.gates.catalog import SqlChecker
from certification_pipeline.policy import default_policy
from certification_pipeline_tests.support import CASES

POLICY = default_policy()
TODAY = date(2026, 6, 1)
FINANCE = CASES / "sql" / "catalog.json"


def catalog_of(records, platform="bigquery"):
    return DataHubCatalog(FileStore("catalog.json", records), platform, POLICY.datahub)


def finance():
    return open_catalog(str(FINANCE), "bigquery", POLICY.datahub)


def check(sql, catalog=None, dialect="bigquery", home=("acme-prod", "finance"), policy=POLICY):
    checker = SqlChecker(catalog or finance(), dialect, policy, *home)
    return checker.check({"a.sql": sql})["a.sql"].result


def named(result, rule, severity=None):
    found = [f for f in result.findings if f.rule == rule and severity in (None, f.severity)]
    return sorted(finding.name for finding in found)
