"""The ledger for commands that answer questions."""

from collections.abc import Callable
from datetime import datetime

from certification_pipeline.ledger import chain
from certification_pipeline.ledger.events import Entry
from certification_pipeline.ledger.fold import advance
from certification_pipeline.ledger.heads import Head
from certification_pipeline.ledger.new_head import Known, Update
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.store import Ledger


class LedgerView(Ledger):
    """It only reads. Told of a new head, it answers as if that were recorded."""

    read_only = True

    _head: Update = Update()
    _added: dict[str, tuple[Entry, ModelState]] = {}  # noqa: RUF012 - replaced, never changed

    def confirm_head(self, commit: str, seen_at: datetime) -> bool:
        known = self.last_head()
        return known is not None and known.is_current_reading_of(commit)

    def put_blob(self, name: str, content: bytes) -> None:
        pass

    def last_head(self) -> Head | None:
        return self._head.head or super().last_head()

    def nodes_at_head(self) -> list[str]:
        return list(self._head.fingerprints) if self._head.head else super().nodes_at_head()

    def state(self, subject: str) -> ModelState:
        return self._added[subject][1] if subject in self._added else super().state(subject)

    def states(self) -> dict[str, ModelState]:
        return super().states() | {subject: state for subject, (_, state) in self._added.items()}

    def entries(self, subject: str) -> list[Entry]:
        if subject not in self._added:
            return super().entries(subject)
        added, _ = self._added[subject]
        return [*super().entries(subject)[: added.position - 1], added]

    def _apply(self, decide: Callable[[Known], Update]) -> bool:
        with self.database.read() as connection:
            known = self._known(connection, chain.tips(connection))
        self._head, self._added = decide(known), {}
        for subject in self._head.events.keys() - {chain.PROJECT}:
            state = known.states.get(subject) or ModelState(subject)
            entry = Entry(state.position + 1, known.now, self._head.events[subject])
            self._added[subject] = entry, advance(state, entry)
        return self._head.head is not None
