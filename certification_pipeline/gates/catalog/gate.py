"""Fetches what the rules need, and runs them on each subject."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from certification_pipeline.catalogs.base import Catalog, CatalogInfo
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.catalog import name_rules
from certification_pipeline.gates.catalog.join_history import JoinHistory
from certification_pipeline.gates.catalog.outcomes import DatasetOutcome
from certification_pipeline.gates.catalog.subject import Breach, Facts, Subject, Unchecked
from certification_pipeline.gates.waivers import apply_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding, GateResult
from certification_pipeline.rules import Rule, rules_of
from certification_pipeline.sql.lineage import Tracer
from certification_pipeline.sql.names.resolution import Tables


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
    """`tables` is what recorded queries see. An outage raises, unless few rules need the answer."""
    knowledge = joins.knowledge
    knowledge.fetch(write.table for subject in subjects for write in subject.found.writes)
    missing = [use.name for s in subjects for use in name_rules.unknown_tables(s, knowledge)]
    schemas = {name[:-1] for name in missing if name[:-1] and not knowledge.nodes(name)}
    neighbours = catalog.tables_in(schemas)
    written = {
        dataset.urn: dataset
        for subject in subjects
        for write in subject.found.writes
        if subject.is_on("blast_radius") and (dataset := knowledge.dataset(write.table))
    }
    consumers, outages = {}, {}
    try:
        consumers = dict(catalog.consumers(written.values())) if written else {}
    except Inconclusive as outage:
        outages["lineage"] = outage
    try:
        judged = (join for s in subjects if s.is_on("unvetted_join") for join in s.joins)
        joins.learn_queries(judged, catalog, tables)
    except Inconclusive as outage:
        outages["queries"] = outage
    pii = Tracer(knowledge.is_pii)
    facts = Facts(knowledge, pii, joins, today, project, neighbours, consumers, outages)
    return [_judged(subject, facts, catalog.info) for subject in subjects]


def findings_of(
    rule: Rule, breaches: Iterable[Breach], subject: Subject, today: date
) -> list[tuple[Breach, Finding]]:
    """Under the policy. What both forms of an incremental model have is found once."""
    found: dict[tuple[int | None, str], tuple[Breach, Finding]] = {}
    for breach in breaches:
        for finding in apply_policy([_finding(rule, breach, subject)], subject.policy, today):
            found.setdefault((finding.line, finding.message), (breach, finding))
    return list(found.values())


def _judged(subject: Subject, facts: Facts, info: CatalogInfo) -> Judgement:
    found: list[tuple[Breach, Finding]] = []
    not_run: dict[str, str] = {}
    doubts: list[Inconclusive] = []
    for rule in (rule for rule in rules_of("catalog") if rule.is_on(subject.policy)):
        said = list(rule.check(subject, facts))
        breaches = [each for each in said if isinstance(each, Breach)]
        found += findings_of(rule, breaches, subject, facts.today)
        for unchecked in (each for each in said if isinstance(each, Unchecked)):
            not_run[rule.id] = unchecked.reason
            if unchecked.outage and subject.policy.rules.get(rule.id, rule.severity) == "error":
                doubts.append(unchecked.outage)
        lacking = [info.cannot_serve[need] for need in rule.needs if need in info.cannot_serve]
        if lacking and not breaches:  # dbt's own metadata may have given it something to go on
            not_run[rule.id] = lacking[0]
        if "sql" in rule.needs and subject.why_unread:
            not_run[rule.id] = subject.why_unread
    findings = sorted((finding for _, finding in found), key=lambda finding: finding.line or 0)
    unread = (f for f in findings if f.rule == "unparsed_sql" and not f.waiver)
    doubts += (Inconclusive(Reason.UNPARSED_SQL, finding.message) for finding in unread)
    result = GateResult.judge(
        "catalog",
        findings,
        next(iter(doubts), None),
        notes=tuple(_notes(info)),
        rules_off=tuple(r.id for r in rules_of("catalog") if not r.is_on(subject.policy)) or None,
        rules_not_run=not_run or None,
    )
    return Judgement(
        result, () if subject.model else tuple(_outcomes(subject, facts, found, not_run))
    )


def _finding(rule: Rule, breach: Breach, subject: Subject) -> Finding:
    severity = breach.severity or rule.severity
    is_about_a_line = breach.line or severity != "info"
    return Finding(
        rule=rule.id,
        severity=severity,
        message=breach.message,
        name=breach.name,
        path=subject.path,
        line=subject.line_to_edit(breach.line, breach.name) if is_about_a_line else None,
        remedy=breach.remedy or rule.remedy,
        suggestion=breach.suggestion,
        near_misses=breach.near_misses or None,
        urn=breach.urn,
        evidence=breach.evidence,
    )


def _notes(info: CatalogInfo) -> Iterator[str]:
    if info.frozen:
        since = f" since {info.frozen_since:%Y-%m-%d %H:%M} UTC" if info.frozen_since else ""
        yield f"The catalog is a file, frozen{since}: it knows of no later change."


def _outcomes(
    subject: Subject, facts: Facts, found: Sequence[tuple[Breach, Finding]], not_run: dict[str, str]
) -> Iterator[DatasetOutcome]:
    uses, knowledge = subject.found.uses, facts.knowledge
    joins = filter(facts.joins.covers, subject.joins)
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
            if about or (subject.is_on(rule) and rule not in not_run and not unproved):
                yield DatasetOutcome(urn, rule, tuple(about))
