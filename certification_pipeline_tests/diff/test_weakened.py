"""What the project in `test_duckdb.py` does not show."""

from dataclasses import replace

import pytest

from certification_pipeline.pipeline.diff.change import CodeChange
from certification_pipeline.pipeline.diff.weakened import weakened
from certification_pipeline.policy import parse_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Constraint, DataTest, Model, Relation, UnitTest

TIES_OUT = DataTest("test.p.ties_out", "ties_out", raw_sql="select 1 where a <> b")
MODEL = Model(
    "model.p.fct",
    "fct",
    Relation("db", "s", "fct"),
    path="models/fct.sql",
    contract_enforced=True,
    constraints=(Constraint("not_null", ("id",)),),
    tests=(TIES_OUT,),
    unit_tests=(UnitTest("unit_test.p.u", "u"),),
)
POLICY = "certification: {applies_to: ['models/*.sql'], %s}"
WAIVER = "waivers: [{model: fct, rule: owner, reason: r, approver: a, expires: 2027-01-0%d}]"


def messages(before="", after="", **changes):
    base, head = (
        Project("p", "duckdb", {m.unique_id: m}) for m in (MODEL, replace(MODEL, **changes))
    )
    policies = tuple(parse_policy((POLICY % text).encode()) for text in (before, after))
    return [each.message for each in weakened(CodeChange(base, head, (), (), ()), policies)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"contract_enforced": False}, "The contract is no longer enforced."),
        ({"constraints": ()}, "The constraint not_null(id) is dropped."),
        ({"unit_tests": ()}, "The unit test u is removed."),
        (
            {"tests": (replace(TIES_OUT, raw_sql="select 1"),)},
            "The test ties_out has its SQL edited.",
        ),
        (
            {"tests": (replace(TIES_OUT, error_if="> 9"),)},
            "The test ties_out is given `error_if: > 9`.",
        ),
        ({"path": "models/old/fct.sql"}, "The model leaves the policy."),
        ({"after": "static: {require_owner: false}"}, "The rule owner is turned off."),
        ({"before": WAIVER % 1, "after": WAIVER % 2}, "The rule owner is waived until 2027-01-02."),
        (
            {"after": "overrides: [{models: fct, production: {reconcile: off}}]"},
            "`production.reconcile` goes from error to off.",
        ),
    ],
)
def test_what_weakens_a_check(changes, message):
    assert messages(**changes) == [message]


def test_renames_and_stricter_settings_weaken_nothing():
    renamed = replace(TIES_OUT, unique_id="test.p.other", name="other")
    relaxed = f"{WAIVER % 1}, rules: {{owner: off}}, production: {{ignore_columns: [a]}}"

    assert (
        messages(relaxed, "valid_for_days: 7", unique_id="model.p.fct.v1", tests=(renamed,)) == []
    )
