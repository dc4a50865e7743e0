"""What reconciliation needs of a model's past, to tell whether the table or its inputs moved."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from certification_pipeline.gates.sandbox import SandboxRun
from certification_pipeline.ledger import Ledger
from certification_pipeline.project.fingerprint import build_digests
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.report.periods import code_digest


def with_their_past(
    runs: Mapping[str, SandboxRun], workspace: Workspace, ledger: Ledger
) -> dict[str, SandboxRun]:
    codes = _codes(workspace, runs)
    return {
        key: replace(
            run,
            code=code_digest(codes[key].values()),
            earlier=ledger.digests(key, str(workspace.project.models[key].relation)),
            awaited=frozenset(ledger.state(key).schedule.awaits if run.certifies else ()),
        )
        for key, run in runs.items()
    }


def code_of(workspace: Workspace, key: str) -> dict[str, str]:
    """For a model and each ancestor, a digest of what decides its rows, with the policy's vars."""
    return _codes(workspace, [key])[key]


def _codes(workspace: Workspace, keys: Iterable[str]) -> dict[str, dict[str, str]]:
    project = workspace.project
    variables = workspace.policy.dbt.model_dump_json(include={"vars"})
    lineages = {k: sorted({k, *project.ancestors([k])} & project.nodes.keys()) for k in keys}
    digests = build_digests(project, {node for lineage in lineages.values() for node in lineage})
    return {
        key: {node: code_digest([digests[node], variables]) for node in lineage}
        for key, lineage in lineages.items()
    }
