"""Which tests must leave out the newest partitions, because what they point at lands late."""

from certification_pipeline.errors import did_you_mean
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.project.nodes import DataTest, Model, Node

_RELATIONSHIPS = ("relationships", "relationships_where")


def lag_of(test: DataTest, sandbox: Sandbox) -> int:
    lags = sandbox.policy.sandbox.landing_lag
    if not lags or test.generic not in _RELATIONSHIPS:
        return 0
    project = sandbox.project
    targets = set(test.parents) - {test.attached_to or sandbox.model.unique_id}
    upstream = [
        project.nodes[k] for k in targets | project.ancestors(targets) if k in project.nodes
    ]
    return max(
        (lag for name, lag in lags.items() if any(_is(n, name) for n in upstream)), default=0
    )


def unknown_names(sandbox: Sandbox) -> list[str]:
    """A note for each name in `landing_lag` that means nothing."""
    nodes = sandbox.project.nodes.values()
    return [
        f"`landing_lag` names `{name}`, which is no source or model."
        + did_you_mean(name, {node.name for node in nodes})
        for name in sandbox.policy.sandbox.landing_lag
        if not any(_is(node, name) for node in nodes)
    ]


def _is(node: Node, name: str) -> bool:
    return name in (node.unique_id, node.name) or (isinstance(node, Model) and name == node.label)
