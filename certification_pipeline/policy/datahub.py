"""The `datahub` section of the policy."""

from typing import Annotated

from pydantic import Field, StringConstraints

from certification_pipeline.policy.base import Section

UrnPart = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^,()]+$")]


class DataHubPolicy(Section):
    env: Annotated[UrnPart, StringConstraints(to_upper=True)] = "PROD"
    """The environment in dataset URNs."""
    platform: UrnPart | None = None
    """The warehouse's platform in URNs. Null is the dbt adapter's type, or the SQL dialect."""
    platform_instance: UrnPart | None = None
    """The warehouse's platform instance. Null is none, or the only one that the catalog has."""
    dbt_platform_instance: UrnPart | None = None
    """The platform instance of the datasets that DataHub's dbt source ingests."""
    tag: UrnPart = "Certified"
    """The tag that is the label. Publishing owns it on every model that it certifies."""
    timeout_seconds: float = Field(default=9, gt=0, le=3600)
    """How long one request to a DataHub server may take."""
