"""A hash of the source text that decides a model's SQL and verdict, and of nothing else.

Every file is split into parts, each with a key and the keys that it uses. A model's inputs are
the parts that can be reached from it. Traceability compares the same parts around each commit.
"""

import hashlib
from collections.abc import Sequence

from certification_pipeline.policy import Policy
from certification_pipeline.project.fingerprint.inputs import Inputs
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model

__all__ = ["fingerprints", "input_files"]


def fingerprints(
    project: Project, policy: Policy, models: Sequence[Model] | None = None
) -> dict[str, str]:
    """By unique id, for all of the project's models unless some are named."""
    models = list(project.models.values()) if models is None else models
    inputs = Inputs(project, policy, models)
    return {model.unique_id: _fingerprint(inputs, model) for model in models}


def input_files(project: Project, policy: Policy, models: Sequence[Model]) -> dict[str, list[str]]:
    """By unique id, the files that hold a model's inputs, relative to the dbt project."""
    inputs = Inputs(project, policy, models)
    return {
        model.unique_id: sorted(
            {path for key in inputs.of(model) for path, _ in inputs.texts.get(key, ())}
        )
        for model in models
    }


def _fingerprint(inputs: Inputs, model: Model) -> str:
    lines = {
        f"{kind} {name} {digest}"
        for kind, name in inputs.of(model)
        for _, digest in inputs.texts.get((kind, name), ())
    }
    text = "\n".join(sorted(lines)).encode(errors="backslashreplace")
    return f"v1:{hashlib.sha256(text).hexdigest()}"
