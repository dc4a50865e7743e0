"""The static gate on projects that are written out by hand."""

from dataclasses import replace

from certification_pipeline.gates import static
from certification_pipeline.policy import Policy
from certification_pipeline_tests.gates.catalog.checking import TODAY, project_of


def findings(rule, *nodes, policy=None, adapter="bigquery", **more):
    """Of the last node, under one rule."""
    project = replace(project_of(*nodes), adapter=adapter, **more)
    narrowed = Policy(applies_to=("**",), **policy or {}).narrowed(nodes[-1].is_meant_by)
    result = static.check(nodes[-1], project, narrowed, TODAY)
    assert result.reason_code is None and not result.rules_not_run, result
    return [finding for finding in result.findings if finding.rule == rule]
