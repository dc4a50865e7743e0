"""The gate on dbt models."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.gates.catalog.gate import judge
from certification_pipeline.gates.catalog.join_history import JoinHistory, relationships
from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.gates.catalog.subject import Subject
from certification_pipeline.gates.catalog.upstream import Upstream
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.report import GateResult
from certification_pipeline.sql.names.resolution import Unread, Use, Write
from certification_pipeline.sql.names.values import Row
from certification_pipeline.sql.parsing import dialect_of


def check_models(
    project: Project, models: Sequence[Model], policy: Policy, catalog: Catalog, today: date
) -> dict[str, GateResult]:
    """By unique id. An outage raises `Inconclusive`."""
    knowledge = Knowledge(catalog, dialect_of(project.adapter), policy, project.nodes.values())
    upstream, joins = Upstream(project, knowledge), JoinHistory(knowledge)
    ids = {model.unique_id for model in models}
    ids |= project.ancestors(ids) & project.nodes.keys()
    upstream.resolve(ids | {parent.unique_id for _, parent, _ in relationships(project, ids)})
    tables = upstream.everything()
    joins.learn_tests(project, tables, ids)
    subjects = [_subject(model, project, policy, upstream) for model in models]
    judgements = judge(subjects, catalog, joins, tables, today, project)
    return {model.unique_id: j.result for model, j in zip(models, judgements, strict=True)}


def _subject(model: Model, project: Project, policy: Policy, upstream: Upstream) -> Subject:
    found = upstream.resolutions[model.unique_id]
    unread = found.unread
    if model.language == "sql" and model.unique_id not in project.compiled:
        failure = project.why_not_compiled(model.unique_id)
        unread = [Unread(f"{model.label} is not compiled: {failure.message}", None)]
    # The SQL does not name an ephemeral parent as a table, and Python is not read at all.
    parents = [project.nodes[key] for key in model.parents if key in project.nodes]
    unnamed = [p for p in parents if not found.output or getattr(p, "is_ephemeral", False)]
    deprecable = [Use(p.relation.parts, None, is_implied=True) for p in unnamed]
    own = Write(model.relation.parts, None, found.output or Row())
    found = replace(found, uses=found.uses + deprecable, writes=[own], unread=unread)
    narrowed = policy.narrowed(model.is_meant_by)
    return Subject(model.path, found, upstream.parents_of(model), narrowed, model)
