"""The catalog gate on SQL text, and on projects that are written out by hand."""

import re
from datetime import date
from functools import cache

from certification_pipeline.catalogs import open_catalog
from certification_pipeline.catalogs.datahub.catalog import DataHubCatalog
from certification_pipeline.catalogs.datahub.file import FileStore
from certification_pipeline.gates.catalog import SqlChecker, check_models
from certification_pipeline.policy import default_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Column, Model, Node, Relation
from certification_pipeline_tests.support import CASES

POLICY = default_policy()
TODAY = date(2026, 6, 1)
FINANCE = CASES / "sql" / "catalog.json"


def catalog_of(records, platform="bigquery"):
    return DataHubCatalog(FileStore("catalog.json", records), platform, POLICY.datahub)


@cache
def finance():
    return open_catalog(str(FINANCE), "bigquery", POLICY.datahub)


def check(sql, catalog=None, dialect="bigquery", home=("acme-prod", "finance"), policy=POLICY):
    checker = SqlChecker(catalog or finance(), dialect, policy, *home)
    return checker.check({"a.sql": sql})["a.sql"].result


def named(result, rule, severity=None):
    found = [f for f in result.findings if f.rule == rule and severity in (None, f.severity)]
    return sorted(finding.name for finding in found)


def node(name, *columns, **more):
    """A source. A column is a name or a `Column`."""
    declared = tuple(Column(c) if isinstance(c, str) else c for c in columns)
    return Node(name, name, Relation("p", "d", name), columns=declared, **more)


def model(name, sql, *columns, **more):
    """`{other}` in the SQL is a `ref()`."""
    parents = tuple(dict.fromkeys(re.findall(r"\{(\w+)\}", sql)))
    fields = {"path": f"models/{name}.sql", "parents": parents, "raw_sql": sql, **more}
    return Model(name, name, Relation("p", "d", name), columns=columns, **fields)


def project_of(*nodes, **more):
    compiled = {
        n.unique_id: re.sub(r"\{(\w+)\}", r"`p`.`d`.`\1`", n.raw_sql)
        for n in nodes
        if isinstance(n, Model)
    }
    return Project("p", "bigquery", {n.unique_id: n for n in nodes}, compiled=compiled, **more)


def check_project(project, catalog, policy=POLICY):
    return check_models(project, list(project.models.values()), policy, catalog, TODAY)
