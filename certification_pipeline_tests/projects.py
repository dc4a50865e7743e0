"""Real dbt projects for tests."""

import atexit
from dataclasses import replace

from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Assignment


def read_only(workspace):
    warehouse = open_warehouse(workspace.production_target(), workspace.policy.sandbox)
    atexit.register(warehouse.close)
    warehouse.authorize(())
    return warehouse.compile_output(Assignment("compile", workspace.policy.sandbox, "none"))


def compiled(folder, connect=False, target=None):
    """The project in `folder`, with all of its models and tests compiled."""
    settings = Settings(project_dir=folder, target=target)
    with open_working_tree(settings) as workspace:
        models, connection = workspace.project.models, read_only(workspace) if connect else None
        project = workspace.compile(models, connection)
        project = workspace.compile_tests(project, models.values(), {}, connection)
        return replace(project, root=folder)
