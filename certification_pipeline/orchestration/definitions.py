"""Puts the definitions together."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from certification_pipeline.orchestration import assets, jobs, sensors
from certification_pipeline.orchestration.certifier import resources
from certification_pipeline.orchestration.dbt_assets import load_index
from certification_pipeline.orchestration.deployment import Deployment
from certification_pipeline.orchestration.overview import OVERVIEW
from certification_pipeline.orchestration.triage import IN_MEMORY
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from dagster_dbt import DagsterDbtTranslator
    from dagster_gcp import BigQueryResource


@contextmanager
def _never_collected() -> Iterator[None]:
    """Definitions are many objects that live as long as the process, so none of them is garbage.

    Python would search them again and again. What is made later is collected as usual.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        if was_enabled:
            gc.enable()


@_never_collected()
def build_definitions(
    project_dir: str | Path | None = None,
    *,
    translator: "DagsterDbtTranslator | None" = None,
    bigquery: "BigQueryResource | None" = None,
    standalone: bool = False,
    repo: str | None = None,
    profiles_dir: str | Path | None = None,
    state_dir: str | Path | None = None,
    ledger: str | None = None,
    catalog: str | None = None,
    dagster_url: str | None = None,
) -> dg.Definitions:
    """Definitions to merge into a team's own, or with `standalone` to serve by themselves.

    `translator` is the one that the team gives dagster-dbt, so that the keys match. What is set
    on `bigquery` replaces the dbt target's project, location or key. Standing alone, the dbt models
    appear as external assets. Every other argument is a setting, which is read from its `CERTIFY_`
    variable if it is not given.
    """
    settings = Settings.load(
        project_dir=project_dir,
        repo=repo,
        profiles_dir=profiles_dir,
        state_dir=state_dir,
        ledger=ledger,
        catalog=catalog,
    )
    index = load_index(settings, translator)
    deployment = Deployment(
        settings,
        assets.keys_of(index),
        index,
        (dagster_url or os.environ.get("CERTIFY_DAGSTER_URL", "")).rstrip("/") or None,
    )
    built = jobs.build_jobs(deployment)
    return dg.Definitions(
        assets=[
            *assets.certification_assets(deployment),
            *(index.external_specs() if standalone else ()),
            OVERVIEW,
        ],
        jobs=built.all,
        sensors=sensors.build_sensors(deployment, built),
        schedules=sensors.build_schedules(deployment, built),
        resources=resources(deployment, bigquery) | {IN_MEMORY: dg.mem_io_manager},
        executor=dg.in_process_executor if standalone else None,
    )
