"""Everything that the rest of the product asks of the ledger."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import ClassVar, Self

from sqlalchemy import Connection, select

from certification_pipeline.errors import InputError
from certification_pipeline.ledger import chain, closes, heads, runs, samples, spending
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.database import Database
from certification_pipeline.ledger.events import (
    Entry,
    Event,
    Held,
    Notified,
    PeriodReopened,
    Published,
    Released,
    RunStarted,
    Scored,
)
from certification_pipeline.ledger.heads import Head
from certification_pipeline.ledger.location import ledger_url
from certification_pipeline.ledger.new_head import (
    Commits,
    HeadUpdate,
    ParsedHead,
    Recorded,
    parsed_update,
    unparsed_update,
)
from certification_pipeline.ledger.runs import Run
from certification_pipeline.ledger.spending import Budget, Reservation
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.tables import blobs, events, upsert
from certification_pipeline.ledger.timeline import Moment, moment_at
from certification_pipeline.policy import Policy
from certification_pipeline.report import Mode, Result
from certification_pipeline.report.periods import PeriodCheck, Signature
from certification_pipeline.report.reconciliation import Digests
from certification_pipeline.report.triage import Triage
from certification_pipeline.settings import Settings

_NO_COMMITS = Commits()


class Ledger:
    """Each method is one transaction. Any number of threads and processes may share a ledger."""

    read_only: ClassVar[bool] = False

    def __init__(
        self,
        url: str,
        *,
        create: bool = True,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.database = Database(url, create=create, read_only=self.read_only)
        self.name = self.database.name
        self.now = clock

    @classmethod
    def of(cls, settings: Settings, *, create: bool = True) -> Self:
        return cls(ledger_url(settings), create=create)

    @property
    def id(self) -> str | None:
        """From the hash of the first head, so a backup or a move to PostgreSQL keeps it."""
        first = (events.c.subject == chain.PROJECT) & (events.c.position == 1)
        with self.database.read() as connection:
            found: str | None = connection.scalar(select(events.c.hash).where(first))
        return found and found[:16]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    # Heads

    def last_head(self) -> Head | None:
        with self.database.read() as connection:
            return heads.last(connection)

    def nodes_at_head(self) -> list[str]:
        """Every node of the last head that parsed, under `applies_to` or not."""
        with self.database.read() as connection:
            return list(heads.stored_fingerprints(connection))

    def confirm_head(self, commit: str, seen_at: datetime) -> bool:
        """Note that the last head was seen again. False if this is another commit: parse it."""
        with self.database.write() as connection:
            return heads.confirm(connection, commit, seen_at)

    def record_head(
        self, commit: str, seen_at: datetime, parsed: ParsedHead, commits: Commits = _NO_COMMITS
    ) -> bool:
        """`seen_at` is when the branch was read. False if a head seen later stays the head."""
        head = Head(commit, seen_at)
        return self._apply(lambda known: parsed_update(known, head, parsed, commits))

    def record_unparsed_head(
        self, commit: str, seen_at: datetime, problem: str, commits: Commits = _NO_COMMITS
    ) -> bool:
        head = Head(commit, seen_at, problem or "no reason")
        return self._apply(lambda known: unparsed_update(known, head, commits))

    def _apply(self, decide: Callable[[Recorded], HeadUpdate]) -> bool:
        with self.database.write() as connection:
            tips = chain.tips(connection)
            known = self._known(connection, tips)
            update = decide(known)
            additions = (
                (tips.get(subject) or chain.Tip(ModelState(subject)), event)
                for subject, event in sorted(update.events.items())
            )
            chain.append(connection, known.now, *additions)
            if update.head:
                heads.save(connection, update.head, update.fingerprints)
        return update.head is not None

    def _known(self, connection: Connection, tips: dict[str, chain.Tip]) -> Recorded:
        fingerprints = heads.stored_fingerprints(connection)
        return Recorded(heads.last(connection), fingerprints, _model_states(tips), self.now())

    # Runs

    def start_run(
        self,
        subject: str,
        *,
        run_id: str,
        mode: Mode,
        commit: str | None,
        fingerprint: str | None,
        policy: Policy,
        started_by: str | None = None,
        link: str | None = None,
    ) -> None:
        """Record the head first. `run_id` is this model's alone, and `policy` is narrowed to it."""
        with self.database.write() as connection:
            started_for, found = runs.events_of(connection, run_id)
            if found and started_for != subject:
                raise ValueError(f"{run_id} is already a run of {started_for}.")
            head = heads.last(connection)
            event = RunStarted(
                run_id=run_id,
                mode=mode,
                commit=commit,
                fingerprint=fingerprint,
                on_last_head=head is not None and head.commit == commit,
                started_by=started_by,
                link=link,
                policy=policy.model_dump(mode="json"),
            )
            if not found:
                chain.append(connection, self.now(), (chain.tip(connection, subject), event))

    def finish_run(self, result: Result) -> None:
        with self.database.write() as connection:
            runs.finish(connection, result, self.now())

    def run(self, run_id: str) -> Run | None:
        with self.database.read() as connection:
            return runs.read(connection, run_id, self.now())

    def runs(self, subject: str, limit: int | None = None) -> list[Run]:
        """Latest started first, with rehearsals, unfinished runs and those under former names."""
        with self.database.read() as connection:
            run_ids = runs.ids_of(connection, subject)[::-1][:limit]
            return [run for id_ in run_ids if (run := runs.read(connection, id_, self.now()))]

    def digests(self, subject: str, relation: str) -> list[Digests]:
        """What the model's certifications recorded of that table, earliest started first."""
        with self.database.read() as connection:
            return runs.digests(connection, subject, relation)

    def purge_samples(self) -> None:
        """Delete expired sample rows. Finishing a run does so too."""
        with self.database.write() as connection:
            samples.purge(connection, self.now())

    # Daily budgets

    def reserve(self, budget: Budget, wanted: int, limit: int) -> Reservation:
        """Take up to `wanted` of what is left of `limit` in this UTC day."""
        with self.database.write() as connection:
            return spending.reserve(connection, budget, wanted, limit, self.now())

    def settle(self, reservation: Reservation, spent: int) -> None:
        with self.database.write() as connection:
            spending.settle(connection, reservation, spent)

    # What follows a run

    def record_triage(self, run_id: str, triage: Triage, failure_key: str | None = None) -> bool:
        """False if the run already has an answer, which stays."""
        with self.database.write() as connection:
            return runs.add_triage(connection, run_id, triage, failure_key, self.now())

    def earlier_triage(self, failure_key: str) -> Triage | None:
        """The latest answer that was recorded with this key."""
        with self.database.read() as connection:
            return runs.earlier_triage(connection, failure_key, self.now())

    def record_score(self, subject: str, scored: Scored) -> bool:
        """False if the model's code has changed since, and the score would say nothing of it."""
        return self._append_if(
            subject, scored, lambda s: bool(s.model and s.model.fingerprint == scored.fingerprint)
        )

    def record_published(self, subject: str, destination: str, through: int, label: str) -> bool:
        """False if this delivery, or one that went further, is already on record."""
        event = Published(destination=destination, through=through, label=label)

        def is_news(state: ModelState) -> bool:
            last = state.delivery.published.get(destination)
            return last is None or (last != event and last.through <= through)

        return self._append_if(subject, event, is_news)

    def record_notified(self, subject: str, about: str) -> bool:
        """False if that is what the owner last heard."""
        return self._append_if(
            subject, Notified(about=about), lambda s: s.delivery.notified != about
        )

    # People

    def hold(self, subject: str, by: str, reason: str) -> None:
        """A second hold replaces the first."""
        self._append_if(subject, Held(by=by, reason=_stated(reason)), lambda _: True)

    def release(self, subject: str, by: str, reason: str) -> bool:
        """False if the model is not on hold."""
        event = Released(by=by, reason=_stated(reason))
        return self._append_if(subject, event, lambda state: state.label.hold is not None)

    def _append_if(self, subject: str, event: Event, wanted: Callable[[ModelState], bool]) -> bool:
        with self.database.write() as connection:
            end = chain.tip(connection, subject)
            if is_wanted := wanted(end.state):
                chain.append(connection, self.now(), (end, event))
            return is_wanted

    # Periods

    def closes(self) -> dict[str, SignedClose]:
        """Every record by its id, oldest first. Read it after the states that name them."""
        with self.database.read() as connection:
            return closes.read(connection)

    def record_close(self, close: SignedClose, seen: Mapping[str, ModelState]) -> bool:
        """For all of its models, or for none if one is no longer as it was `seen`."""
        with self.database.write() as connection:
            return closes.record(connection, close, seen, self.now())

    def approve(self, close: str, signature: Signature) -> None:
        with self.database.write() as connection:
            closes.approve(connection, close, signature, self.now())

    def reopen(self, period: str, subjects: Iterable[str], by: str, reason: str) -> None:
        """One that is already reopened keeps its first reason."""
        event = PeriodReopened(period=period, by=by, reason=_stated(reason))
        with self.database.write() as connection:
            closes.reopen(connection, subjects, event, self.now())

    def record_checks(self, subject: str, checks: Sequence[PeriodCheck]) -> None:
        with self.database.write() as connection:
            closes.note_checks(connection, subject, checks, None, self.now())

    # States

    def state(self, subject: str) -> ModelState:
        """An empty state if the ledger has never heard of the subject."""
        with self.database.read() as connection:
            return chain.tip(connection, subject).state

    def states(self) -> dict[str, ModelState]:
        """Of every model ever recorded, in scope or not. It reads one event of each."""
        with self.database.read() as connection:
            return _model_states(chain.tips(connection))

    def state_at(self, subject: str, time: datetime) -> ModelState:
        return self.moment_at(subject, time).state

    def moment_at(self, subject: str, time: datetime) -> Moment:
        """From the events that had been recorded by then, under the name that it had then."""
        own = moment_at(subject, self.entries(subject), time)
        former = (
            moment_at(name.subject, self.entries(name.subject)[: name.through], time)
            for name in reversed(self.state(subject).formerly)
        )
        return own if own.state.in_scope else next((m for m in former if m.state.in_scope), own)

    def entries(self, subject: str) -> list[Entry]:
        """The model's whole chain."""
        with self.database.read() as connection:
            return list(chain.entries(connection, subject))

    # Named blobs: shared between workers, replaceable, and no part of the record

    def put_blob(self, name: str, content: bytes) -> None:
        with self.database.write() as connection:
            upsert(connection, blobs, {"name": name, "content": content})

    def blob(self, name: str) -> bytes | None:
        with self.database.read() as connection:
            content: bytes | None = connection.scalar(
                select(blobs.c.content).where(blobs.c.name == name)
            )
            return content


def _model_states(tips: dict[str, chain.Tip]) -> dict[str, ModelState]:
    return {subject: end.state for subject, end in tips.items() if subject != chain.PROJECT}


def _stated(reason: str) -> str:
    if reason != reason.encode(errors="replace").decode():
        raise InputError("The reason has a byte that is not UTF-8. Nothing was recorded.")
    if not reason.strip():
        raise InputError("The reason is blank. Say why, for whoever reads the ledger later.")
    return reason.strip()
