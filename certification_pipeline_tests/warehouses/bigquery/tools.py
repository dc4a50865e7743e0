"""Short ways to put a plan to the warehouse."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Assignment, Plan, Probe, Table

CANDIDATE = "certify__candidate"
MIB = 2**20
FEES = Relation("acme-prod", "marts", "fees")
BODY = "SELECT id, fee FROM `acme-prod`.marts.fees"


def rows_where(condition, table=CANDIDATE, **options):
    rows = f"FROM {table} WHERE {condition}"
    return Probe(
        f"SELECT COUNT(*) AS n, COUNT(*) > 0 AS flagged {rows}",
        f"SELECT * {rows} ORDER BY 1 LIMIT 5",
        **options,
    )


def candidate(sql, contract=(), **options):
    return Table(CANDIDATE, sql, contract, **options)


def plan_of(sql, probes, contract=(), **options):
    return Plan((candidate(sql, contract, **options),), probes)


PASSES = rows_where("id < 0")
PLAN = plan_of(BODY, (PASSES,))


def target(server, **changes):
    return Target("finance", "prod", server.profile(**changes), Path())


def authorized(server, profile=None, **policy):
    warehouse = open_warehouse(target(server, **profile or {}), SandboxPolicy(**policy))
    warehouse.authorize([FEES])
    return warehouse


def assignment(run_id="run1", **policy):
    return Assignment("model.finance.Fees.v2", SandboxPolicy(**policy), run_id, "9f2c")


@contextmanager
def session(server, **options):
    with authorized(server).session(assignment(**options)) as opened:
        yield opened


def run(server, plan=PLAN, **options):
    with session(server, **options) as opened:
        return opened.run(plan)


@contextmanager
def inconclusive(code, *words):
    with pytest.raises(Inconclusive) as raised:
        yield
    assert raised.value.code == code, raised.value.reason
    for each in words:
        assert each in raised.value.reason
