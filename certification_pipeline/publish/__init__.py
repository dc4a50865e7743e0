"""The only writer to DataHub, and the notifications. Both follow the ledger and never lead it."""

from certification_pipeline.publish.commands import (
    publish,
    publish_after,
    publish_sql,
    require_destination,
)
from certification_pipeline.publish.delivery import Delivery

__all__ = ["Delivery", "publish", "publish_after", "publish_sql", "require_destination"]
