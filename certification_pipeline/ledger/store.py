"""Everything that the rest of the product asks of the ledger."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import Self

from sqlalchemy import func, select

from certification_pipeline.errors import InputError
from certification_pipeline.ledger import chain, heads, runs, samples
from certification_pipeline.ledger.database import Database
from certification_pipeline.ledger.events import (
    Entry,
    Event,
    Held,
    Notified,
    Published,
    Released,
    RunFinished,
    RunStarted,
    Triaged,
)
from certification_pipeline.ledger.heads import Head, HeadChange, ParsedHead
from certification_pipeline.ledger.runs import Run
from certification_pipeline.ledger.standing import ModelState, fold
from certification_pipeline.ledger.tables import blobs, events, upsert
from certification_pipeline.policy import Policy
from certification_pipeline.report import Mode, Result
from certification_pipeline.report.triage import Triage


class Ledger:
    """Each method is one transaction. Any number of threads and processes may share a ledger."""

    def __init__(
        self,
        url: str,
        *,
        create: bool = True,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.database = Database(url, create)
        self.now = clock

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

    def models_at_head(self) -> list[str]:
        """Every model of the last head that parsed, under `applies_to` or not."""
        with self.database.read() as connection:
            return list(heads.stored_fingerprints(connection))

    def confirm_head(self, commit: str, seen_at: datetime) -> bool:
        """Note that the last head was seen again. False if this is another commit: parse it."""
        with self.database.write() as connection:
            return heads.confirm(connection, commit, seen_at)

    def record_head(self, commit: str, seen_at: datetime, parsed: ParsedHead) -> HeadChange:
        """`seen_at` is when the branch was read, not when the parse ended."""
        with self.database.write() as connection:
            return heads.record_parsed(connection, self.now(), Head(commit, seen_at), parsed)

    def record_unparsed_head(self, commit: str, seen_at: datetime, problem: str) -> HeadChange:
        with self.database.write() as connection:
            return heads.record_unparsed(connection, self.now(), commit, seen_at, problem)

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
        """Latest started first, with rehearsals and unfinished runs."""
        query = select(events.c.run_id).order_by(events.c.position.desc()).limit(limit)
        query = query.where(events.c.subject == subject, events.c.kind == RunStarted.kind)
        with self.database.read() as connection:
            run_ids: Sequence[str] = connection.scalars(query).all()
            return [run for id_ in run_ids if (run := runs.read(connection, id_, self.now()))]

    def bytes_billed_since(self, since: datetime) -> int:
        """By every run that finished since then, rehearsals included."""
        total = select(func.sum(events.c.bytes_billed))
        total = total.where(events.c.kind == RunFinished.kind, events.c.at >= since)
        with self.database.read() as connection:
            return int(connection.scalar(total) or 0)

    def purge_samples(self) -> None:
        """Delete expired sample rows. Finishing a run does so too."""
        with self.database.write() as connection:
            samples.purge(connection, self.now())

    # What follows a run

    def record_triage(self, run_id: str, triage: Triage, failure_key: str | None = None) -> bool:
        """False if the run already has an answer, which stays."""
        answer = triage.model_dump(mode="json")
        event = Triaged(run_id=run_id, failure_key=failure_key, triage=answer)
        with self.database.write() as connection:
            subject, found = runs.events_of(connection, run_id)
            if RunFinished.kind not in found:
                raise ValueError(f"Run {run_id} has not finished.")
            if Triaged.kind in found:
                return False
            chain.append(connection, self.now(), (chain.tip(connection, subject), event))
            return True

    def earlier_triage(self, failure_key: str) -> Triage | None:
        """The latest answer that was recorded with this key."""
        query = select(events).where(events.c.failure_key == failure_key)
        with self.database.read() as connection:
            row = connection.execute(query.order_by(events.c.at.desc()).limit(1)).first()
        event = chain.decode(row).event if row else None
        return Triage.model_validate(event.triage) if isinstance(event, Triaged) else None

    def record_published(self, subject: str, destination: str, through: int, label: str) -> bool:
        """False if this delivery, or one that went further, is already on record."""
        event = Published(destination=destination, through=through, label=label)

        def is_news(state: ModelState) -> bool:
            last = state.published.get(destination)
            return last is None or (last != event and last.through <= through)

        return self._append_if(subject, event, is_news)

    def record_notified(self, subject: str, about: str) -> bool:
        """False if that is what the owner last heard."""
        return self._append_if(subject, Notified(about=about), lambda s: s.notified != about)

    # People

    def hold(self, subject: str, by: str, reason: str) -> None:
        """A second hold replaces the first."""
        self._append_if(subject, Held(by=by, reason=_stated(reason)), lambda _: True)

    def release(self, subject: str, by: str, reason: str) -> bool:
        """False if the model is not on hold."""
        event = Released(by=by, reason=_stated(reason))
        return self._append_if(subject, event, lambda state: state.hold is not None)

    def _append_if(self, subject: str, event: Event, wanted: Callable[[ModelState], bool]) -> bool:
        with self.database.write() as connection:
            end = chain.tip(connection, subject)
            if is_wanted := wanted(end.state):
                chain.append(connection, self.now(), (end, event))
            return is_wanted

    # States

    def state(self, subject: str) -> ModelState:
        """An empty state if the ledger has never heard of the subject."""
        with self.database.read() as connection:
            return chain.tip(connection, subject).state

    def states(self) -> dict[str, ModelState]:
        """Of every model ever recorded, in scope or not. The cost does not grow with history."""
        with self.database.read() as connection:
            return {subject: end.state for subject, end in chain.model_tips(connection).items()}

    def state_at(self, subject: str, time: datetime) -> ModelState:
        """From the events that had been recorded by then."""
        return fold(subject, takewhile(lambda entry: entry.at <= time, self.entries(subject)))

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


def _stated(reason: str) -> str:
    if not reason.strip():
        raise InputError("The reason is blank. Say why, for whoever reads the ledger later.")
    return reason.strip()
