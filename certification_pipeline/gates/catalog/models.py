"""The gate on dbt models."""

from collections.abc import Sequence
from datetime import date

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.gates.catalog.gate import findings_of, judge
from certification_pipeline.gates.catalog.join_history import JoinHistory, relationships
from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.gates.catalog.name_rules import phantom_column
from certification_pipeline.gates.catalog.subject import Facts, Subject
from certification_pipeline.gates.catalog.upstream import Upstream
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GateResult
from certification_pipeline.rules import rules_of
from certification_pipeline.sql.lineage import Tracer
from certification_pipeline.sql.names.resolution import Resolution, Unread, Use, Write
from certification_pipeline.sql.names.values import Row
from certification_pipeline.sql.parsing import dialect_of


def check_models(
    project: Project, models: Sequence[Model], policy: Policy, catalog: Catalog | None, today: date
) -> dict[str, GateResult]:
    """By unique id. An outage raises `Inconclusive`.

    With no catalog, a model fails on a column that its parents' own SQL does not give, and is
    otherwise skipped.
    """
    knowledge = Knowledge(catalog, dialect_of(project.adapter), policy, project.nodes.values())
    upstream, joins = Upstream(project, knowledge), JoinHistory(knowledge)
    ids = {model.unique_id for model in models}
    ids |= project.ancestors(ids) & project.nodes.keys()
    upstream.resolve(ids)
    subjects = {model.unique_id: _subject(model, project, policy, upstream) for model in models}
    if catalog is None:
        facts = Facts(knowledge, Tracer(knowledge.is_pii), joins, today)
        return {key: _without_catalog(subject, facts) for key, subject in subjects.items()}
    upstream.resolve({parent.unique_id for _, parent, _ in relationships(project, ids)})
    tables = upstream.everything()
    joins.learn_tests(project, tables, ids)
    judgements = judge([*subjects.values()], catalog, joins, tables, today, project)
    return {key: judgement.result for key, judgement in zip(subjects, judgements, strict=True)}


def _without_catalog(subject: Subject, facts: Facts) -> GateResult:
    rule = next(each for each in rules_of("catalog") if each.check is phantom_column)
    proved = [breach for breach in phantom_column(subject, facts) if breach.severity != "unknown"]
    findings = tuple(finding for _, finding in findings_of(rule, proved, subject, facts.today))
    if (result := GateResult.judge("catalog", findings)).errors:
        return result
    return GateResult(
        gate="catalog",
        status="skipped",
        reason="No catalog is configured.",
        reason_code=Reason.NO_CATALOG,
        findings=findings,
    )


def _subject(model: Model, project: Project, policy: Policy, upstream: Upstream) -> Subject:
    key = model.unique_id
    forms, compiled = [upstream.resolutions[key]], [project.compiled.get(key, "")]
    if project.incremental.get(key, compiled[0]) != compiled[0]:
        forms.append(upstream.incremental(model, line=compiled[0].count("\n") + 2))
        compiled.append(project.incremental[key])
    unread = [each for form in forms for each in form.unread]
    if model.language == "sql" and key not in project.compiled:
        failure = project.why_not_compiled(key)
        unread = [Unread(f"{model.label} is not compiled: {failure.message}", None)]
    # The SQL does not name an ephemeral parent as a table, and Python is not read at all.
    parents = [project.nodes[parent] for parent in model.parents if parent in project.nodes]
    unnamed = [p for p in parents if not forms[0].output or getattr(p, "is_ephemeral", False)]
    deprecable = [Use(p.relation.parts, None, is_implied=True) for p in unnamed]
    found = Resolution(
        misses=[miss for form in forms for miss in form.misses],
        uses=[use for form in forms for use in form.uses] + deprecable,
        writes=[Write(model.relation.parts, None, form.output or Row()) for form in forms],
        equalities=[equality for form in forms for equality in form.equalities],
        unread=unread,
    )
    return Subject(
        model.path,
        found,
        upstream.parents_of(model),
        policy.narrowed(model.is_meant_by),
        model,
        tuple(compiled),
        project.why_unread(model, is_read=not unread),
    )
