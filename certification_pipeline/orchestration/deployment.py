"""What every asset, job and sensor of one code location knows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import dagster as dg

from certification_pipeline.identity import current_user
from certification_pipeline.ledger import Ledger
from certification_pipeline.orchestration.dbt_assets import Index
from certification_pipeline.reasons import Reason
from certification_pipeline.settings import Settings

GROUP = "certification"
POOL = "certification"


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    keys: Mapping[str, dg.AssetKey]
    """The certification asset of each model that this process has loaded, by unique id."""
    index: Index
    url: str | None
    """The web server's."""

    @cached_property
    def subjects(self) -> dict[dg.AssetKey, str]:
        return {key: subject for subject, key in self.keys.items()}

    def ledger(self) -> Ledger:
        return Ledger.of(self.settings)

    def link(self, run: dg.DagsterRun) -> str | None:
        return f"{self.url}/runs/{run.run_id}" if self.url else None

    def publish(self, ledger: Ledger, subjects: Collection[str] | None = None) -> bool:
        """What is not delivered now is still in the ledger, for the hourly publication."""
        from certification_pipeline.publish import publish

        delivery = publish(ledger, self.settings, subjects, await_triage=True)
        log = dg.get_dagster_logger()
        for line in delivery.lines():
            log.info(line) if delivery.complete else log.warning(line)
        # It is no fault that DataHub has yet to ingest a new model.
        return all(why.code == Reason.PUBLISH_UNKNOWN_DATASET for _, why in delivery.undelivered)


def started_by(run: dg.DagsterRun) -> str:
    for kind in ("sensor", "schedule"):
        if name := run.tags.get(f"dagster/{kind}_name"):
            return f"Dagster {kind} {name}"
    return run.tags.get("user") or f"{current_user()} in Dagster"
