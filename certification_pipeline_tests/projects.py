"""Real dbt projects for tests."""

from dataclasses import replace

from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse


def read_only(target, policy):
    return open_warehouse(target, policy.sandbox).compile_output()


def compiled(folder, connect=False, target=None):
    """The project in `folder`, with all of its models and tests compiled."""
    settings = Settings(project_dir=folder, target=target)
    with open_working_tree(settings, read_only if connect else None) as workspace:
        models = list(workspace.project.models.values())
        return replace(workspace.compile(models, connect=connect, tests=True), root=folder)
