"""`certify close`: the free checks, a rebuild of each model, and one record for them all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from certification_pipeline.compare import Layout, layout_of
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.gates.sandbox.production.closed_figures import production_rows
from certification_pipeline.identity import current_user
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.period_answers import gathered, model_period
from certification_pipeline.ledger.standing import standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.overlay import DoesNotBuild
from certification_pipeline.overlay.nodes import parents_first
from certification_pipeline.pipeline import branch
from certification_pipeline.pipeline.branch import SeenHead
from certification_pipeline.pipeline.budget import allowance, daily_limit
from certification_pipeline.pipeline.close import records
from certification_pipeline.pipeline.close.head import (
    assignment_for,
    explained,
    known_periods,
    look_up,
    of_production,
)
from certification_pipeline.pipeline.close.names import period_named
from certification_pipeline.pipeline.close.rebuild import Rebuild, Refused, Tied
from certification_pipeline.pipeline.close.signatures import Signers, key_file
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.mode import why_not_production
from certification_pipeline.pipeline.past import recorded_digests
from certification_pipeline.pipeline.periods import closed_as, compiled
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.pipeline.run import versions_of
from certification_pipeline.pipeline.selection import catalog_of, select
from certification_pipeline.pipeline.warehouse import Refusal, authorise
from certification_pipeline.policy.sandbox import today_in
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.reasons import Reason
from certification_pipeline.report.periods import Close, ModelPeriod, Period, Periods
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Assignment, Field, QueryError, Session, Warehouse

Stopped = Mapping[str, Refused | Inconclusive]
"""Why a model cannot close, by unique id."""


@dataclass(frozen=True)
class CloseRequest:
    period: str
    models: Sequence[str] = ()
    first: date | None = None
    last: date | None = None
    key: Path | None = None
    started_by: str | None = None
    open_warehouse: OpenWarehouse = open_warehouse


def close(
    settings: Settings, request: CloseRequest, progress: Progress = lambda _: None
) -> Periods:
    """It reads the head of the policy's branch, whatever is checked out."""
    with Ledger.of(settings) as ledger:
        period = period_named(request.period, request.first, request.last, known_periods(ledger))
        progress("Reading the project")
        head = look_up(settings, ledger)
        with branch.open_head(of_production(settings), head, ledger) as (workspace, prints):
            project = workspace.project
            selected = select(project, workspace.policy, request.models)
            keys = [m.unique_id for m in selected if request.models or not m.is_ephemeral]
            read = {*keys, *project.ancestors(keys)} & project.nodes.keys()
            with authorise(workspace, read, request.open_warehouse) as warehouse:
                if isinstance(warehouse, Refusal):
                    raise warehouse.why
                closing = _Closing(
                    settings, request, period, ledger, head, workspace, prints, warehouse
                )
                return closing.of(keys, progress)


@dataclass(frozen=True)
class _Closing:
    settings: Settings
    request: CloseRequest
    period: Period
    ledger: Ledger
    head: SeenHead
    workspace: Workspace
    prints: Mapping[str, str]
    warehouse: Warehouse

    def of(self, keys: Sequence[str], progress: Progress) -> Periods:
        models = self.workspace.project.models
        states = {key: self.ledger.state(key) for key in keys}
        layouts = {k: self._layout(models[k]) for k in keys if not self._is_closed(states[k])}
        undated = [key for key, layout in layouts.items() if not layout.period]
        left_out = [] if self.request.models else undated
        if left_out == keys:
            raise InputError(f"No model under the policy has a period column. {_NAME_ONE}")
        layouts = {key: layout for key, layout in layouts.items() if key not in left_out}

        signers = self._signers() if layouts else None
        stopped: Stopped = {
            key: Refused(why)
            for key, layout in layouts.items()
            if (why := self._why_not(models[key], states[key], layout))
        }
        if layouts and not stopped:
            tied, stopped = self._rebuilt(layouts, progress)
            stopped = stopped or self._recorded(tied, states, signers)
        answer = self._answer([key for key in keys if key not in left_out], stopped)
        notes = () if layouts else (f"{self.period.name} was closed already. Nothing changed.",)
        return answer.model_copy(update={"left_out": tuple(left_out), "notes": notes})

    def _is_closed(self, state: ModelState) -> bool:
        closed = state.period(self.period.name)
        return closed is not None and not closed.reopening

    def _layout(self, model: Model) -> Layout:
        """A table that is missing is known by its declared columns, so that it is not left out."""
        policy = self.workspace.policy
        with self.warehouse.session(assignment_for(model, policy, self.head.commit)) as session:
            fields = production_rows(model, self.warehouse, session).fields
        declared = [Field(column.name, column.data_type or "text") for column in model.columns]
        zone = policy.narrowed(model.is_meant_by).sandbox.time_zone
        return layout_of(model, fields or declared, self.warehouse.dialect, zone)

    def _signers(self) -> Signers | None:
        signers, key = Signers.at(self.head.origin.repository, self.head.commit), self.request.key
        if signers and not key:
            raise InputError("The policy has `close.signers`, so the preparer signs. Give --key.")
        if key and not signers:
            raise InputError("--key needs `close.signers` in the policy at the branch's head.")
        if key:
            key_file(key)
        return signers

    def _why_not(self, model: Model, state: ModelState, layout: Layout) -> str | None:
        now, run = self.ledger.now(), state.label.deciding
        if self.period.last >= today_in(layout.time_zone, now):
            return f"{self.period.name} has not ended: its last day is {self.period.last}."
        if not ((label := standing(state, now)).certified and run):
            return f"It is not certified. {label.reason}"
        if not layout.period:
            return f"It has no period column. {_NAME_ONE}"
        if run.relation != str(model.relation):
            return f"The profile leads to {model.relation}, and {run.relation} was certified."
        return why_not_production(model, self.workspace, self.warehouse.database, run)

    def _rebuilt(
        self, layouts: Mapping[str, Layout], progress: Progress
    ) -> tuple[dict[str, Tied], Stopped]:
        """Parents first, since a model may rest on history that one of them has kept."""
        workspace, warehouse, policy = self.workspace, self.warehouse, self.workspace.policy
        jobs = {
            node.unique_id: assignment_for(node, policy, self.head.commit)
            for node in parents_first(workspace.project, layouts)
            if isinstance(node, Model) and node.unique_id in layouts
        }
        project = compiled(workspace, jobs, warehouse.compile_output(next(iter(jobs.values()))))
        pii = PiiTracer(project, policy, catalog_of(self.settings, project, policy))
        keepers = self._keepers()
        tied: dict[str, Tied] = {}
        stopped: dict[str, Refused | Inconclusive] = {}
        for done, (key, job) in enumerate(jobs.items(), start=1):
            model = project.models[key]
            progress(f"[{done}/{len(jobs)}] Rebuilding {model.label} from its sources")
            earlier, now = recorded_digests(model, self.ledger), self.ledger.now()
            own = policy.narrowed(model.is_meant_by)
            try:
                with self._session(job, len(jobs)) as session:
                    rebuild = Rebuild(
                        model, self.period, project, own, warehouse, session, earlier, now
                    )
                    tied[key] = rebuild.tied(_without_pii(layouts[key], model, pii), keepers)
            except Refused as why:
                stopped[key] = why
            except DoesNotBuild as error:
                stopped[key] = Refused(f"{error.node.name} cannot be rebuilt. {error}")
            except (Inconclusive, QueryError) as trouble:
                stopped[key] = explained(trouble)
            if key in tied and tied[key].kept_history:
                keepers.add(key)
        return tied, stopped

    @contextmanager
    def _session(self, job: Assignment, models: int) -> Iterator[Session]:
        """Within the day's budget. The default one makes room for a close's own caps."""
        policy, ledger = self.workspace.policy, self.ledger if self.warehouse.bills else None
        room = 0 if policy.daily_byte_budget else models * (policy.close.max_bytes_billed or 0)
        limit = daily_limit(self.workspace.project, policy) + room
        with allowance(ledger, job.policy.max_bytes_billed, limit) as allowed:
            limits = job.policy.model_copy(update={"max_bytes_billed": allowed.cap})
            with self.warehouse.session(replace(job, policy=limits)) as session:
                try:
                    yield session
                finally:
                    allowed.billed = session.receipt().bytes_billed

    def _keepers(self) -> set[str]:
        states, closes = self.ledger.states(), self.ledger.closes()
        return {
            key
            for key, state in states.items()
            if (closed := state.period(self.period.name))
            and closed.state in ("closed", "approved")
            and closed_as(closed, closes).record.kept_history
        }

    def _recorded(
        self, tied: Mapping[str, Tied], states: Mapping[str, ModelState], signers: Signers | None
    ) -> Stopped:
        ledger, workspace, key = self.ledger, self.workspace, self.request.key
        about = (workspace, self.prints, self.head, states, ledger.closes())
        record = Close(
            period=self.period,
            project=workspace.project.name,
            ledger=ledger.id,
            database=self.warehouse.database,
            commit=self.head.commit,
            prepared_by=self.request.started_by or current_user(),
            prepared_at=ledger.now(),
            versions=versions_of(workspace),
            models=tuple(records.model_records(self.period, tied, *about)),
            sql={k: v for t in tied.values() for k, v in records.sql_as_it_ran(t.overlay).items()},
        )
        text, signature = record.model_dump_json(indent=2) + "\n", None
        if signers and key and not (signature := signers.sign(text, key, ledger.now())):
            return dict.fromkeys(tied, Refused(signers.refusal(key)))
        if ledger.record_close(SignedClose(text, signature), states):
            return {}
        return dict.fromkeys(tied, Refused(_OVERTAKEN))

    def _answer(self, keys: Sequence[str], stopped: Stopped) -> Periods:
        states, closes = [self.ledger.state(key) for key in keys], self.ledger.closes()

        def of(state: ModelState) -> ModelPeriod:
            if (closed := state.period(self.period.name)) and not closed.reopening:
                return model_period(state, closed, closes)
            why = stopped.get(state.subject)
            return ModelPeriod(
                subject=state.subject,
                name=state.name,
                state="refused" if isinstance(why, Refused) else "inconclusive" if why else "open",
                reason=why and self.workspace.project.mask(str(why)),
            )

        return gathered((self.period, of(state)) for state in states)


_NAME_ONE = "Name one in `meta.period_column`."
_OVERTAKEN = "A model was closed, changed or lost its label during the rebuild. Run this again."


def _without_pii(layout: Layout, model: Model, tracer: PiiTracer) -> Layout:
    """Totals stay on the record for ever, so none is taken of a column that may hold PII."""
    try:
        pii = tracer.columns(model)
    except Inconclusive as unknown:
        if unknown.code != Reason.PII_UNTRACED:
            raise
        pii = {name.lower() for name in layout.summed}
    additive, semi_additive = (
        tuple(name for name in names if name.lower() not in pii)
        for names in (layout.additive, layout.semi_additive)
    )
    return replace(layout, additive=additive, semi_additive=semi_additive)
