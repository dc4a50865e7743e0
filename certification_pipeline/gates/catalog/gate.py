"""Fetches what the rules need, and runs them on each subject."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from certification_pipeline.catalogs.base import Catalog, CatalogInfo
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.catalog import name_rules
from certification_pipeline.gates.catalog.join_history import JoinHistory, pair_of
from certification_pipeline.gates.catalog.outcomes import DatasetOutcome
from certification_pipeline.gates.catalog.subject import Breach, Facts, Subject
from certification_pipeline.gates.waivers import apply_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding, GateResult
from certification_pipeline.rules import Rule, rules_of
from certification_pipeline.sql.lineage import Tracer
from certification_pipeline.sql.names.resolution import Equality, Tables
from certification_pipeline.sql.source_lines import source_line

_NEEDS = {
    "deprecated_source": ("deprecation", "deprecations"),
    "pii_propagation": ("labels", "tags or terms"),
    "unvetted_join": ("queries", "query history"),
    "blast_radius": ("lineage", "lineage"),
}
_NEED_SQL = ("phantom_column", "phantom_table", "pii_propagation", "unvetted_join")


@dataclass(frozen=True)
class Judgement:
    result: GateResult
    outcomes: tuple[DatasetOutcome, ...] = ()


def judge(
    subjects: Sequence[Subject],
    catalog: Catalog,
    joins: JoinHistory,
    tables: Tables,
    today: date,
    project: Project | None = None,
) -> list[Judgement]:
    """`tables` is what recorded queries see. An outage raises before anything is judged."""
    knowledge = joins.knowledge
    knowledge.fetch(write.table for subject in subjects for write in subject.found.writes)
    missing = [use.name for s in subjects for use in name_rules.unknown_tables(s, knowledge)]
    schemas = {name[:-1] for name in missing if name[:-1] and not knowledge.nodes(name)}
    written = {
        dataset.urn: dataset
        for subject in subjects
        for write in subject.found.writes
        if subject.is_on("blast_radius") and (dataset := knowledge.dataset(write.table))
    }
    if "queries" not in catalog.info.cannot_serve:
        judged = (join for s in subjects if s.is_on("unvetted_join") for join in _joins(s))
        joins.learn_queries(judged, catalog, tables)
    facts = Facts(
        knowledge,
        Tracer(knowledge.is_pii),
        joins,
        today,
        project,
        neighbours=catalog.tables_in(schemas),
        consumers=catalog.consumers(written.values()) if written else {},
    )
    return [_judged(subject, facts, catalog.info) for subject in subjects]


def _joins(subject: Subject) -> list[Equality]:
    return [e for e in subject.found.equalities if e.is_join and pair_of(e.left, e.right)]


def _judged(subject: Subject, facts: Facts, info: CatalogInfo) -> Judgement:
    found: list[tuple[Breach, Finding]] = []
    for rule in rules_of("catalog"):
        for breach in rule.check(subject, facts) if subject.is_on(rule.id) else ():
            finding = _finding(rule, breach, subject, facts.project)
            found += [(breach, f) for f in apply_policy([finding], subject.policy, facts.today)]
    findings = sorted((finding for _, finding in found), key=lambda finding: finding.line or 0)
    unread = next((f for f in findings if f.rule == "unparsed_sql" and not f.waiver), None)
    not_run = _not_run(subject, facts, info)
    for finding in findings:  # dbt's own metadata gave it something to go on
        not_run.pop(finding.rule, None)
    result = GateResult.judge(
        "catalog",
        findings,
        Inconclusive(Reason.UNPARSED_SQL, unread.message) if unread else None,
        notes=tuple(_notes(subject, facts, info)),
        rules_off=tuple(rule.id for rule in rules_of("catalog") if not subject.is_on(rule.id))
        or None,
        rules_not_run={rule: why for rule, why in not_run.items() if subject.is_on(rule)} or None,
    )
    return Judgement(
        result, () if subject.model else tuple(_outcomes(subject, facts, found, not_run))
    )


def _finding(rule: Rule, breach: Breach, subject: Subject, project: Project | None) -> Finding:
    line, model = breach.line, subject.model
    if model and project and (line or breach.severity != "info"):
        compiled = project.compiled.get(model.unique_id, "")
        line = source_line(model.raw_sql, compiled, line, breach.name)
    return Finding(
        rule=rule.id,
        severity=breach.severity,
        message=breach.message,
        name=breach.name,
        path=subject.path,
        line=line,
        remedy=breach.remedy or rule.remedy,
        suggestion=breach.suggestion,
        near_misses=breach.near_misses or None,
        urn=breach.urn,
        evidence=breach.evidence,
    )


def _not_run(subject: Subject, facts: Facts, info: CatalogInfo) -> dict[str, str]:
    why = {}
    for rule, (need, words) in _NEEDS.items():
        if need in info.cannot_serve:
            has_dbt = subject.model and need != "queries"
            why[rule] = f"dbt's catalog holds no {words}." + (
                " Only the project's own metadata was read." if has_dbt else ""
            )
    if (joins := _joins(subject)) and not any(map(facts.joins.covers, joins)):
        why.setdefault("unvetted_join", "No query is recorded for the tables that it joins.")
    if subject.model and subject.found.output is None:
        is_sql = subject.model.language == "sql"
        reason = "Its SQL could not be read." if is_sql else "It is a Python model."
        why |= dict.fromkeys(_NEED_SQL, reason)
    return why


def _notes(subject: Subject, facts: Facts, info: CatalogInfo) -> Iterator[str]:
    if info.frozen:
        since = f" since {info.frozen_since:%Y-%m-%d %H:%M} UTC" if info.frozen_since else ""
        yield f"The catalog is a file, frozen{since}: it knows of no later change."
    covered = [facts.joins.covers(join) for join in _joins(subject)]
    if any(covered) and not all(covered):
        skipped = f"{covered.count(False)} of {len(covered)}"
        yield f"`unvetted_join` skipped {skipped} key pairs, whose tables have no recorded query."


def _outcomes(
    subject: Subject, facts: Facts, found: Sequence[tuple[Breach, Finding]], not_run: dict[str, str]
) -> Iterator[DatasetOutcome]:
    uses, knowledge = subject.found.uses, facts.knowledge
    joins = filter(facts.joins.covers, _joins(subject))
    judged: dict[str, list[str | None]] = {
        "phantom_column": [knowledge.urn(use.name) for use in uses],
        "deprecated_source": [knowledge.urn(use.name) for use in uses if use.is_read],
        "pii_propagation": [knowledge.urn(w.table) for w in subject.found.writes if w.row.columns],
        "unvetted_join": [d.urn for join in joins for d in facts.joins.datasets_of(join)],
    }
    for rule, urns in judged.items():
        for urn in sorted(filter(None, set(urns))):
            about = [f for b, f in found if f.rule == rule and urn in (b.about or [b.urn])]
            # What was not read, or could not be pinned on a dataset, is no proof that it is clean.
            unproved = subject.found.unread or any(
                f.rule == rule and f.severity == "error" and not f.urn for _, f in found
            )
            if subject.is_on(rule) and rule not in not_run and (about or not unproved):
                yield DatasetOutcome(urn, rule, tuple(about))
