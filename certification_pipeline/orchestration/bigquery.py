"""dagster-gcp's BigQuery resource, signed in as the dbt target is."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from dagster_gcp import BigQueryResource
from google.cloud.bigquery import Client

from certification_pipeline import warehouses
from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import Warehouse

if TYPE_CHECKING:
    from certification_pipeline.warehouses.bigquery import Profile


class SandboxBigQuery(BigQueryResource):
    """Gives the sandbox its client.

    Each field that is set replaces the dbt target's value, for dbt too, so that both keep one
    identity: `project` is where jobs run, and `gcp_credentials` a service account's key.
    """

    def open_warehouse(self, target: Target, policy: SandboxPolicy) -> Warehouse:
        if target.type != "bigquery":
            return warehouses.open_warehouse(target, policy)
        from certification_pipeline.warehouses.bigquery import BigQuery

        target = replace(target, output={**target.output, **self._replacements()})
        return BigQuery(target, policy, self.get_client)

    @contextmanager
    def get_client(self, profile: "Profile | None" = None) -> Iterator[Client]:
        """Without a profile, dagster-gcp's own client, which knows nothing of the dbt target."""
        with profile.client() if profile else super().get_client() as client:
            yield client

    def get_object_to_set_on_execution_context(self) -> Self:
        """The base class gives a client, which sends a DuckDB run in search of credentials."""
        return self

    def _replacements(self) -> dict[str, Any]:
        given = {"execution_project": self.project, "location": self.location}
        if self.gcp_credentials:
            try:
                key = json.loads(base64.b64decode(self.gcp_credentials))
            except ValueError:
                reason = "`gcp_credentials` is not a service account's JSON key in base64."
                raise Inconclusive(Reason.NO_CREDENTIALS, reason) from None
            given |= {"method": "service-account-json", "keyfile_json": key}
        return {key: value for key, value in given.items() if value}
