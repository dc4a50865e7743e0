"""Writes down what an auditor asks of a close."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from certification_pipeline import yaml_text
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.production.closed_figures import as_spelt
from certification_pipeline.gates.traceability import check_models
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.periods import ClosedPeriod
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.overlay import Overlay
from certification_pipeline.pipeline.close.head import Production, ProjectAtHead
from certification_pipeline.pipeline.close.rebuild import Rebuilt
from certification_pipeline.pipeline.past import code_of
from certification_pipeline.pipeline.run import versions_of
from certification_pipeline.project.files import PROJECT_FILE, VARS_FILE
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.variables import dbt_variables
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.reasons import Reason
from certification_pipeline.report.digest import WHOLE_ROW
from certification_pipeline.report.periods import (
    CitedCommit,
    Close,
    Figures,
    ModelClose,
    Period,
    PreviousClose,
    Restatement,
)


def close_record(
    period: Period,
    rebuilt: Mapping[str, Rebuilt],
    states: Mapping[str, ModelState],
    production: Production,
    prepared_by: str,
) -> Close:
    head = production.head
    return Close(
        period=period,
        project=head.workspace.project.name,
        ledger=head.ledger.id,
        database=production.warehouse.database,
        commit=head.commit,
        prepared_by=prepared_by,
        prepared_at=head.ledger.now(),
        versions=versions_of(head.workspace),
        models=tuple(_model_records(period, rebuilt, states, head)),
        sql={
            k: sql for each in rebuilt.values() for k, sql in _sql_as_it_ran(each.overlay).items()
        },
    )


def _model_records(
    period: Period,
    rebuilt: Mapping[str, Rebuilt],
    states: Mapping[str, ModelState],
    head: ProjectAtHead,
) -> Iterator[ModelClose]:
    workspace, project, closes = head.workspace, head.workspace.project, head.ledger.closes()
    before = {key: _previous(states[key], period) for key in rebuilt}
    since = {
        key: closes[last.close].record.commit if last else None for key, last in before.items()
    }
    changes = _changes(head, since)
    for key, found in rebuilt.items():
        model, last, code = project.models[key], before[key], code_of(workspace, key)
        relation, run = model.relation, states[key].label.deciding
        assert run
        yield ModelClose(
            subject=key,
            name=model.label,
            relation=(relation.database, relation.schema, relation.identifier),
            figures=Figures.of(found.digest),
            digests=found.digest.columns,
            method=found.method,
            run_id=run.run_id,
            fingerprints={node: head.fingerprints[node] for node in code},
            code=code,
            built=tuple(found.overlay.tables),
            vars=_vars(workspace, model),
            sources=found.sources,
            previous=last
            and PreviousClose(period=last.period.name, close=last.close, commit=since[key]),
            changes=changes[key],
            kept_history=found.kept_history,
            restatement=_restatement(last, found, closes)
            if last and last.period == period
            else None,
        )


def _sql_as_it_ran(overlay: Overlay) -> dict[str, str]:
    """With each hook that ran. A seed's query would be its rows, which are not for the ledger."""
    project = overlay.project
    return {
        key: project.mask(";\n\n".join([*table.setup, project.compiled[key].strip(), *table.edits]))
        for key, table in overlay.tables.items()
        if key in project.models
    }


def _previous(state: ModelState, period: Period) -> ClosedPeriod | None:
    return state.period(period.name) or max(state.periods, key=lambda p: p.closed_at, default=None)


def _changes(
    head: ProjectAtHead, since: Mapping[str, str | None]
) -> dict[str, tuple[CitedCommit, ...]]:
    """Those of the ancestors too, even where the policy asks no ticket of them."""
    workspace = head.workspace
    every = {"since": "last_certification", "upstream": "warning"}
    terms = workspace.policy.traceability.model_copy(update=every)
    policy = workspace.policy.model_copy(update={"traceability": terms})
    models = [workspace.project.models[key] for key in since]
    traced = check_models(workspace.project, models, policy, head.repository, head.commit, since)
    for gate in traced.values():
        if gate.status == "inconclusive":
            reason = f"The changes since the last close cannot be listed. {gate.reason}"
            raise Inconclusive(Reason.of(gate.reason_code) or Reason.GIT_ERROR, reason)
    return {
        key: tuple(CitedCommit(**dict(commit)) for commit in gate.commits or ())
        for key, gate in traced.items()
    }


def _restatement(
    last: ClosedPeriod, found: Rebuilt, closes: Mapping[str, SignedClose]
) -> Restatement:
    assert last.reopening
    old = closes[last.close].record.model(last.subject)
    were = {source.subject: source for source in old.sources}

    def has_moved(subject: str, digest: str | None, rows: int | None) -> bool:
        if not (was := were.get(subject)):
            return True
        return was.digest != digest if was.digest and digest else was.rows_in_period != rows

    lost = old.digests.keys() - found.digest.columns.keys()
    columns = {*old.digest.changed_columns(found.digest), *lost} - {WHOLE_ROW}
    return Restatement(
        before=old.figures,
        changed_columns=as_spelt(sorted(columns), found.fields),
        reopening=last.reopening,
        changed_sources=tuple(
            s.subject for s in found.sources if has_moved(s.subject, s.digest, s.rows_in_period)
        ),
    )


def _vars(workspace: Workspace, model: Model) -> dict[str, Any]:
    """The project's as they are written, and the policy's, which win."""
    project = workspace.project
    variables: dict[str, Any] = {}
    assert project.root
    for path in (project.root / PROJECT_FILE, project.root / VARS_FILE):
        written = yaml_text.load(path.read_bytes(), path.name) if path.exists() else None
        variables |= (written or {}).get("vars") or {}
    variables |= dbt_variables(workspace.policy.narrowed(model.is_meant_by), workspace.opened_at)
    return dict(yaml_text.map_texts(to_jsonable_python(variables), project.mask))
