"""A metadata file: what `datahub ingest` reads and its file sink writes.

It is read as plain JSON. The SDK's reader is slow to import and rejects a whole file over one
aspect from a newer DataHub.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from certification_pipeline.catalogs.base import CatalogInfo
from certification_pipeline.catalogs.datahub.aspects import entity_of
from certification_pipeline.catalogs.datahub.patches import apply_patch
from certification_pipeline.catalogs.datahub.store import Aspects
from certification_pipeline.catalogs.datahub.urns import DatasetKey
from certification_pipeline.errors import InputError

_UPSTREAM_LISTS = {
    "upstreamLineage": ("upstreams",),
    "chartInfo": ("inputs", "inputEdges"),
    "dashboardInfo": ("charts", "chartEdges", "datasets", "datasetEdges", "dashboards"),
    "dataJobInputOutput": ("inputDatasets", "inputDatasetEdges"),
}
_DOWNSTREAM_LISTS = {"dataJobInputOutput": ("outputDatasets", "outputDatasetEdges")}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, OSError)


class FileStore:
    def __init__(self, source: str, records: Sequence[Any]) -> None:
        self.entities: dict[str, Aspects] = {}
        self._removed: set[str] = set()
        self._children: dict[str, set[str]] = defaultdict(set)
        self._queries: dict[str, list[str]] = defaultdict(list)
        observed = []
        try:
            for number, record in enumerate(records, 1):
                where = f"record {number}"
                self.ingest(record)
                if millis := (record.get("systemMetadata") or {}).get("lastObserved"):
                    observed.append(datetime.fromtimestamp(millis / 1000, UTC))
            for where, aspects in self.entities.items():
                self._index(where, aspects)
        except _MALFORMED as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"The catalog {source} is malformed at {where}: {problem}") from error
        self.info = CatalogInfo(source, frozen=True, frozen_since=max(observed, default=None))

    def aspects(self, kind: str, urns: Sequence[str], names: Sequence[str]) -> dict[str, Aspects]:
        return {
            urn: {name: self.entities[urn][name] for name in names if name in self.entities[urn]}
            for urn in urns
            if urn in self.entities
        }

    def dataset_urns(self, platforms: Sequence[str]) -> list[str]:
        present = self.entities.keys() - self._removed
        return [urn for urn in present if DatasetKey.of(urn).platform in platforms]

    def downstream(self, urns: Sequence[str]) -> dict[str, set[str]]:
        return {urn: self._descendants(urn) for urn in urns}

    def queries(self, urns: Sequence[str]) -> dict[str, list[str]]:
        return {urn: self._queries.get(urn, []) for urn in urns}

    def ingest(self, record: Mapping[str, Any]) -> None:
        """Take in one record's aspects. Lineage and queries are indexed only at the start."""
        if "proposedSnapshot" in record:
            [snapshot] = record["proposedSnapshot"].values()
            aspects = self.entities.setdefault(snapshot["urn"], {})
            for union in snapshot["aspects"]:
                [(type_name, aspect)] = union.items()
                name = type_name.rpartition(".")[2]
                aspects[name[0].lower() + name[1:]] = aspect
        elif "bucket" in record:  # usage, as DataHub once wrote it
            self._queries[record["resource"]] += record["metrics"].get("topSqlQueries") or ()
        else:
            self._read_proposal(record)

    def _read_proposal(self, proposal: Mapping[str, Any]) -> None:
        urn, name, change = (
            proposal["entityUrn"],
            proposal.get("aspectName"),
            proposal["changeType"],
        )
        aspects = self.entities.setdefault(urn, {})
        if change == "DELETE":
            if name and not name.endswith("Key"):
                aspects.pop(name, None)
            else:
                del self.entities[urn]
            return
        body = proposal["aspect"]
        value = body["json"] if "json" in body else msgspec.json.decode(body["value"])
        if name == "datasetUsageStatistics":  # a time series: each record adds to the last
            self._queries[urn] += value.get("topSqlQueries") or ()
        if change == "PATCH":
            apply_patch(aspects.setdefault(proposal["aspectName"], {}), value)
        else:
            aspects[proposal["aspectName"]] = value

    def _index(self, urn: str, aspects: Aspects) -> None:
        if entity_of(aspects).status.removed:
            self._removed.add(urn)
            return
        for parent in _linked(aspects, _UPSTREAM_LISTS):
            self._children[parent].add(urn)
        self._children[urn].update(_linked(aspects, _DOWNSTREAM_LISTS))
        if statement := aspects.get("queryProperties", {}).get("statement"):
            for subject in aspects.get("querySubjects", {}).get("subjects", ()):
                self._queries[subject["entity"]].append(statement["value"])

    def _descendants(self, urn: str) -> set[str]:
        found: set[str] = set()
        pending = [urn]
        while pending:
            new = self._children[pending.pop()] - found
            found |= new
            pending += new
        return found


def _linked(aspects: Aspects, lists: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for aspect, names in lists.items():
        for name in names:
            for link in aspects.get(aspect, {}).get(name) or ():
                if isinstance(link, str):
                    yield link
                else:
                    yield link.get("dataset") or link.get("destinationUrn") or link["string"]
