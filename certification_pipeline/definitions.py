"""What `workspace.yaml` loads: the project that the environment names, else the demo."""

import gc
import os
from pathlib import Path

import dagster as dg

_NAMES_A_PROJECT = ("CERTIFY_PROJECT_DIR", "CERTIFY_REPO", "DBT_PROJECT_DIR")


@dg.definitions
def defs() -> dg.Definitions:
    # This process is ours alone. Its imports and its assets allocate much and free little.
    gc.set_threshold(200_000, 20, 20)
    if any(map(os.environ.get, _NAMES_A_PROJECT)) or Path("dbt_project.yml").is_file():
        from certification_pipeline.orchestration import build_definitions

        return build_definitions(standalone=True)
    from certification_pipeline.orchestration.demo import demo_definitions

    return demo_definitions()
