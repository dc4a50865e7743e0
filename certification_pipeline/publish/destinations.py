"""Where proposals go: to a DataHub server, or into a file for `datahub ingest`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.metadata.schema_classes import MetadataChangeProposalClass
from filelock import FileLock

from certification_pipeline.catalogs.datahub.connection import Connection
from certification_pipeline.catalogs.datahub.file import FileStore
from certification_pipeline.catalogs.datahub.records import write_records
from certification_pipeline.catalogs.datahub.server import ServerStore
from certification_pipeline.catalogs.datahub.store import Store
from certification_pipeline.catalogs.opening import is_server, read_json
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.reasons import Reason
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from datahub.ingestion.graph.client import DataHubGraph

PROPOSALS_PER_REQUEST = 200
_DEFAULTS = DataHubPolicy()

Proposal = MetadataChangeProposalWrapper | MetadataChangeProposalClass


class Destination(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def store(self) -> Store:
        """What DataHub holds, with all that was written."""

    def write(self, proposals: Sequence[Proposal]) -> None:
        """In order. Writing a proposal again changes nothing."""


def is_writable(catalog: str | None) -> bool:
    """dbt's catalog is not."""
    if not catalog:
        return False
    return is_server(catalog) or isinstance(read_json(catalog), list)


@contextmanager
def open_destination(
    settings: Settings, file_name: str, policy: DataHubPolicy = _DEFAULTS
) -> Iterator[Destination]:
    catalog = settings.catalog_source or ""
    if is_server(catalog):
        yield _Server(Connection(catalog, policy.timeout_seconds))
    else:
        path = settings.make_state_dir() / file_name
        with FileLock(path.with_suffix(".lock")):
            yield _File(catalog, path)


class _Server:
    def __init__(self, connection: Connection) -> None:
        self.name = connection.address
        self.store = ServerStore(connection)
        self._connection = connection

    def write(self, proposals: Sequence[Proposal]) -> None:
        for start in range(0, len(proposals), PROPOSALS_PER_REQUEST):
            self._connection.call(partial(_emit, proposals[start : start + PROPOSALS_PER_REQUEST]))


def _emit(proposals: Sequence[Proposal], graph: "DataHubGraph") -> None:
    from datahub.emitter.rest_emitter import EmitMode  # only once telemetry is off

    graph.emit_mcps(proposals, emit_mode=EmitMode.SYNC_PRIMARY)  # ASYNC would hide failures


class _File:
    """Reads as DataHub would after ingesting the catalog and then this file."""

    def __init__(self, catalog: str, path: Path) -> None:
        self.name = str(path)
        self._path = path
        try:
            written = read_json(self.name) if path.exists() else []
            self._records = {_identity(record): record for record in written}
        except (InputError, LookupError, TypeError, AttributeError):
            self._records = {}  # it was damaged, and the ledger can fill it again
        self.store = FileStore(catalog, [*read_json(catalog), *self._records.values()])

    def write(self, proposals: Sequence[Proposal]) -> None:
        if not proposals:
            return
        for record in map(_record, proposals):
            self._records.pop(_identity(record), None)  # so that the file keeps their order
            self._records[_identity(record)] = record
            self.store.ingest(record)
        try:
            write_records(self._path, self._records.values())
        except OSError as error:
            reason = f"Cannot write {self._path}: {error.strerror}."
            raise Inconclusive(Reason.PUBLISH_FILE_UNWRITABLE, reason) from error


def _record(proposal: Proposal) -> dict[str, Any]:
    record: dict[str, Any] = proposal.to_obj()
    return record | {"aspect": {"json": json.loads(record["aspect"]["value"])}}


def _identity(record: dict[str, Any]) -> tuple[object, ...]:
    """An aspect replaces the last one, an event that of its time, and a patch that of its tag."""
    aspect = record["aspect"]["json"]
    steps = (step for change in aspect.get("patch", ()) for step in change["path"].split("/"))
    tags = (step for step in steps if step.startswith("urn:"))
    return record["entityUrn"], record["aspectName"], aspect.get("timestampMillis"), *tags
