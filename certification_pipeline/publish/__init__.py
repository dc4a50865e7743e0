"""The only writer to DataHub, and the notifications. Both follow the ledger and never lead it."""

from certification_pipeline.publish.delivery import Delivery
from certification_pipeline.publish.entry import publish, publish_sql, require_destination

__all__ = ["Delivery", "publish", "publish_sql", "require_destination"]
