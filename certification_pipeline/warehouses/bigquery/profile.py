"""A dbt target of type `bigquery`, read by dbt's own adapter so that both have one identity."""

import os
from contextlib import AbstractContextManager, closing
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from dbt.adapters.bigquery.credentials import BigQueryCredentials, create_google_credentials
from google.api_core.client_options import ClientOptions
from google.auth.credentials import Credentials
from google.cloud import bigquery, resourcemanager_v3

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason


class Profile:
    def __init__(self, target: Target) -> None:
        self._name = target.name
        self._output = {
            BigQueryCredentials._ALIASES.get(key, key): value
            for key, value in target.output.items()
            if value not in (None, "")
        }
        if "database" not in self._output:  # dbt would go looking for credentials to learn it
            raise self._unusable("it names no `project`")
        self.project = str(self._output["database"])
        self.dataset = str(self._output.get("schema", ""))
        self.billing_project = str(self._output.get("execution_project", self.project))
        self.location: str | None = self._output.get("location")
        self.reservation: str | None = self._output.get("reservation")

    def dbt_output(self, policy: SandboxPolicy) -> dict[str, Any]:
        """The same identity, with a cap and a time limit on each query that dbt runs."""
        own_cap = str(self._output.get("maximum_bytes_billed", ""))
        caps = [policy.max_bytes_billed, int(own_cap) if own_cap.isdecimal() else 0]
        return self._output | {
            "maximum_bytes_billed": min(filter(None, caps)),  # to dbt, 0 means no cap
            "job_execution_timeout_seconds": policy.compile_timeout_seconds,
        }

    def job_url(self, job_id: str, location: str | None) -> str:
        page = {"project": self.billing_project, "j": f"bq:{location}:{job_id}"}
        query = urlencode(page | {"page": "queryresults"}, safe=":")
        return f"https://console.cloud.google.com/bigquery?{query}"

    def client(self) -> AbstractContextManager[bigquery.Client]:
        options = self._options(self._output.get("api_endpoint"))
        return closing(
            bigquery.Client(self.billing_project, self._credentials, client_options=options)
        )

    def resource_manager(self) -> resourcemanager_v3.ProjectsClient:
        options = self._options(os.environ.get("CERTIFY_RESOURCE_MANAGER_ENDPOINT") or None)
        return resourcemanager_v3.ProjectsClient(
            credentials=self._credentials, transport="rest", client_options=options
        )

    def _options(self, endpoint: str | None) -> ClientOptions:
        quota_project = self._output.get("quota_project")
        return ClientOptions(api_endpoint=endpoint, quota_project_id=quota_project)

    @cached_property
    def _credentials(self) -> Credentials:
        method = self._output.get("method")
        if method == "oauth-secrets" and not self._output.keys() & {"token", "refresh_token"}:
            raise self._unusable("it has neither a `token` nor a `refresh_token`")
        try:
            return create_google_credentials(BigQueryCredentials.from_dict(self._output))
        except Exception as error:  # its text could quote a secret
            why = f"its credentials (`method: {method}`) cannot be loaded: {type(error).__name__}"
            raise self._unusable(why) from None

    def _unusable(self, why: str) -> Inconclusive:
        return Inconclusive(
            Reason.NO_CREDENTIALS,
            f"The dbt target `{self._name}` cannot sign in to BigQuery, since {why}."
            " `dbt debug` tests it.",
        )
