"""A DataHub server: aspects in batches, and searches paged to the end."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from certification_pipeline.catalogs.base import CatalogInfo
from certification_pipeline.catalogs.datahub.connection import Connection
from certification_pipeline.catalogs.datahub.store import Aspects
from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason

URNS_PER_REQUEST = 200
FIELDS_PER_REQUEST = 5000  # few have an entity of their own, so the answer is small
RESULTS_PER_PAGE = 1000
URNS_PER_PAGE = 5000
QUERIES_PER_PAGE = 100
MAX_QUERIES = 10_000  # the search index refuses to page further

_SEARCH = """query search($input: ScrollAcrossEntitiesInput!) {
  scrollAcrossEntities(input: $input) { nextScrollId searchResults { entity { urn } } }
}"""
_LINEAGE = """query lineage($input: ScrollAcrossLineageInput!) {
  scrollAcrossLineage(input: $input) { nextScrollId searchResults { entity { urn } } }
}"""
_QUERIES = """query queries($input: ListQueriesInput!) {
  listQueries(input: $input) { total queries { properties { statement { value } } } }
}"""
_USAGE = """query usage($urn: String!) {
  dataset(urn: $urn) { usageStats(range: QUARTER) { buckets { metrics { topSqlQueries } } } }
}"""


class ServerStore:
    def __init__(self, connection: Connection) -> None:
        self.info = CatalogInfo(connection.address)
        self._connection = connection

    def aspects(self, kind: str, urns: Sequence[str], names: Sequence[str]) -> dict[str, Aspects]:
        def read(batch: Sequence[str]) -> dict[str, Aspects]:
            found = self._connection.call(lambda g: g.get_entities(kind, [*batch], [*names]))
            return {
                urn: {name: aspect.to_obj() for name, (aspect, _) in aspects.items()}
                for urn, aspects in found.items()
            }

        size = FIELDS_PER_REQUEST if kind == "schemaField" else URNS_PER_REQUEST
        batches = [urns[start : start + size] for start in range(0, len(urns), size)]
        return {
            urn: a for found in self._connection.each(read, batches) for urn, a in found.items()
        }

    def dataset_urns(self, platforms: Sequence[str]) -> list[str]:
        on_platform = {
            "field": "platform",
            "values": [f"urn:li:dataPlatform:{p}" for p in platforms],
        }
        return self.search(["DATASET"], orFilters=[{"and": [on_platform]}])

    def search(self, types: list[str], **filters: Any) -> list[str]:
        search = {"types": types, "query": "*", "count": URNS_PER_PAGE, **filters}
        return self._scroll(_SEARCH, "scrollAcrossEntities", search)

    def downstream(self, urns: Sequence[str]) -> dict[str, set[str]]:
        return dict(zip(urns, self._connection.each(self._downstream, urns), strict=True))

    def queries(self, urns: Sequence[str]) -> dict[str, list[str]]:
        try:
            return dict(zip(urns, self._connection.each(self._queries, urns), strict=True))
        except Inconclusive as outage:
            if outage.code not in (Reason.CATALOG_FORBIDDEN, Reason.CATALOG_PARTIAL_DATA):
                raise
            needed = "From DataHub 1.8, query history needs the View Entity Queries privilege."
            raise Inconclusive(outage.code, f"{outage.reason} {needed}") from None

    def _downstream(self, urn: str) -> set[str]:
        search = {"urn": urn, "direction": "DOWNSTREAM", "query": "*", "count": RESULTS_PER_PAGE}
        return set(self._scroll(_LINEAGE, "scrollAcrossLineage", search, "lineage"))

    def _scroll(
        self, query: str, root: str, search: Mapping[str, Any], topic: str | None = None
    ) -> list[str]:
        urns: list[str] = []
        seen: set[str] = set()
        page = {**search, "searchFlags": {"skipCache": True}}  # or answers may be a day old
        while True:
            found, scroll_id = self._connection.graphql(
                query, {"input": page}, partial(_hits, root), topic
            )
            urns += found
            if not scroll_id:
                return urns
            if scroll_id in seen:
                raise Inconclusive(
                    Reason.CATALOG_BAD_RESPONSE, f"DataHub at {self.info.source} pages in a circle."
                )
            seen.add(scroll_id)
            page["scrollId"] = scroll_id

    def _queries(self, urn: str) -> list[str]:
        statements = self._connection.graphql(_USAGE, {"urn": urn}, _top_queries, "queries")
        for start in range(0, MAX_QUERIES, QUERIES_PER_PAGE):
            page = {"datasetUrn": urn, "start": start, "count": QUERIES_PER_PAGE}
            found, total = self._connection.graphql(
                _QUERIES, {"input": page}, _saved_queries, "queries"
            )
            statements += found
            if start + QUERIES_PER_PAGE >= total:
                break
        return statements


def _hits(root: str, data: Any) -> tuple[list[str], str | None]:
    return [hit["entity"]["urn"] for hit in data[root]["searchResults"]], data[root]["nextScrollId"]


def _saved_queries(data: Any) -> tuple[list[str], int]:
    page = data["listQueries"]
    described = [query["properties"] for query in page["queries"] if query["properties"]]
    return [properties["statement"]["value"] for properties in described], int(page["total"])


def _top_queries(data: Any) -> list[str]:
    buckets = ((data["dataset"] or {}).get("usageStats") or {}).get("buckets") or ()
    metrics = [bucket["metrics"] for bucket in buckets if bucket and bucket["metrics"]]
    return [sql for metric in metrics for sql in metric["topSqlQueries"] or () if sql]
