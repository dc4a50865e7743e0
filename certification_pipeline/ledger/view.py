"""The ledger for commands that answer questions."""

from collections.abc import Callable, Mapping
from datetime import datetime
from types import MappingProxyType

from certification_pipeline.ledger import chain
from certification_pipeline.ledger.events import Entry
from certification_pipeline.ledger.fold import advance
from certification_pipeline.ledger.heads import Head
from certification_pipeline.ledger.new_head import HeadUpdate, Recorded
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.store import Ledger


class LedgerView(Ledger):
    """It only reads. Told of a new head, it answers as if that were recorded."""

    read_only = True

    _update: HeadUpdate = HeadUpdate()
    _added: Mapping[str, tuple[Entry, ModelState]] = MappingProxyType({})
    """For each model that the new head affects, its event and the state after that."""
    _blobs: Mapping[str, bytes] = MappingProxyType({})

    def confirm_head(self, commit: str, seen_at: datetime) -> bool:
        known = self.last_head()
        return known is not None and known.is_current_reading_of(commit)

    def put_blob(self, name: str, content: bytes) -> None:
        self._blobs = {**self._blobs, name: content}

    def blob(self, name: str) -> bytes | None:
        return self._blobs.get(name) or super().blob(name)

    def last_head(self) -> Head | None:
        return self._update.head or super().last_head()

    def nodes_at_head(self) -> list[str]:
        return list(self._update.fingerprints) if self._update.head else super().nodes_at_head()

    def state(self, subject: str) -> ModelState:
        return self._added[subject][1] if subject in self._added else super().state(subject)

    def states(self) -> dict[str, ModelState]:
        return super().states() | {subject: state for subject, (_, state) in self._added.items()}

    def entries(self, subject: str) -> list[Entry]:
        if subject not in self._added:
            return super().entries(subject)
        added, _ = self._added[subject]
        return [*super().entries(subject)[: added.position - 1], added]

    def _apply(self, decide: Callable[[Recorded], HeadUpdate]) -> bool:
        with self.database.read() as connection:
            known = self._known(connection, chain.tips(connection))
        update, added = decide(known), {}
        for subject in update.events.keys() - {chain.PROJECT}:
            state = known.states.get(subject) or ModelState(subject)
            entry = Entry(state.position + 1, known.now, update.events[subject])
            added[subject] = entry, advance(state, entry)
        self._update, self._added = update, added
        return update.head is not None
