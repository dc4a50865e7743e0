"""What `workspace.yaml` loads: the project that the environment names, else the demo."""

import os
from pathlib import Path

import dagster as dg
from filelock import FileLock

from certification_pipeline.ledger.location import ledger_url
from certification_pipeline.orchestration import build_definitions

_NAMES_A_PROJECT = ("CERTIFY_PROJECT_DIR", "CERTIFY_REPO", "DBT_PROJECT_DIR")


@dg.definitions
def defs() -> dg.Definitions:
    if any(map(os.environ.get, _NAMES_A_PROJECT)) or Path("dbt_project.yml").is_file():
        return build_definitions(standalone=True)
    from certification_pipeline.demo.folder import DEFAULT_FOLDER, DemoFolder
    from certification_pipeline.orchestration.demo import rebuilding

    demo = DemoFolder(Path(os.environ.get("CERTIFY_DEMO_DIR") or DEFAULT_FOLDER).resolve())
    with FileLock(demo.path.with_name(f".{demo.path.name}.lock")):
        if not demo.exists:
            demo.build()
    ledger = ledger_url(demo.settings)
    catalog = demo.settings.catalog_source
    certifying = build_definitions(
        demo.path, standalone=True, profiles_dir=demo.path, ledger=ledger, catalog=catalog
    )
    return dg.Definitions.merge(certifying, rebuilding(demo))
