"""The rules about real tables, used unwisely."""

from collections.abc import Iterator

from certification_pipeline.gates.catalog.join_history import pair_of
from certification_pipeline.gates.catalog.subject import Breach, Facts, Subject, Unchecked
from certification_pipeline.project.nodes import Model
from certification_pipeline.rules import rule
from certification_pipeline.sql.lineage import copied_from
from certification_pipeline.sql.names.resolution import Equality
from certification_pipeline.sql.names.values import Origin, Row, TableName, Value


@rule("catalog", "warning", waivable=True, needs=("deprecation",))
def deprecated_source(subject: Subject, facts: Facts) -> Iterator[Breach]:
    """The SQL reads nothing that is deprecated, in the catalog or by dbt's `deprecation_date`.

    A deprecated table may stop being loaded, or be dropped, with no further notice.

    Read its replacement, or ask its owner what to read.
    """
    reads = {use.name: use for use in reversed(subject.found.uses) if use.is_read}
    for use in reads.values():
        table, dataset = use.name[-1], facts.knowledge.dataset(use.name)
        urn, said, replacement = dataset and dataset.urn, [], None
        if dataset and (deprecation := dataset.deprecation):
            note = " ".join(deprecation.note.split()).rstrip(".")
            said.append(f"{table} is deprecated{': ' if note else ''}{note}.")
            replacement = deprecation.replacement
        for node in facts.knowledge.nodes(use.name):
            if isinstance(node, Model) and (day := node.deprecation_date):
                tense = "will be" if day > facts.today else "was"
                said.append(f"{node.label} {tense} deprecated in dbt on {day}.")
                if node.latest_version not in (None, node.version):
                    replacement = replacement or f"{node.name}.v{node.latest_version}"
        if said:
            message = " ".join(said) + (
                f" Its replacement is {replacement}." if replacement else ""
            )
            yield Breach(message, table, use.line, urn or None)


@rule("catalog", "warning", waivable=True, needs=("sql", "labels"))
def pii_propagation(subject: Subject, facts: Facts) -> Iterator[Breach]:
    """A PII value reaches only output columns that are marked as PII, or whose table is.

    Access rules and erasure requests follow the mark, so an unmarked copy escapes both.

    Tag the column as PII, or leave the value out.
    """
    for write in subject.found.writes:
        if facts.knowledge.is_pii_table(write.table):
            continue
        for target, value, line in _leaves(write.row, write.table):
            if not facts.knowledge.is_pii(target) and (path := facts.pii.path_to(value)):
                message = f"PII from {path[0]} reaches {target}, which is not marked as PII."
                yield Breach(
                    message,
                    ".".join(target.path),
                    line or write.line,
                    facts.knowledge.urn(path[0].table),
                    evidence=(" → ".join(map(str, [*path, target])),),
                    about=(facts.knowledge.urn(write.table),),
                )


def _leaves(
    row: Row, table: TableName, above: tuple[str, ...] = (), at: int | None = None
) -> Iterator[tuple[Origin, Value, int | None]]:
    for name, value, line in row.columns:
        path = (*above, name.key or "(unnamed)")
        if value.fields and all(field.name.text for field in value.fields.columns):
            yield from _leaves(value.fields, table, path, at or line)
        else:
            yield Origin(table, path), value, at or line
    if row.gap:
        yield Origin(table, (*above, "*")), row.gap.value, at


@rule("catalog", "warning", waivable=True, needs=("sql", "queries"))
def unvetted_join(subject: Subject, facts: Facts) -> Iterator[Breach | Unchecked]:
    """Each join is on a pair of columns that a recorded query or a `relationships` test joins.

    A join on the wrong keys runs without complaint, and gives wrong numbers.

    Check the keys. If they are right, add a `relationships` test that says so.
    """
    if subject.joins and (outage := facts.outages.get("queries")):
        yield Unchecked(f"Query history could not be read. {outage.reason}", outage)
        return
    if uncovered := dict.fromkeys(_keys(j) for j in subject.joins if not facts.joins.covers(j)):
        yield Unchecked(f"No query is recorded for the tables of {', '.join(uncovered)}.")
    seen = set()
    for join in subject.joins:
        pair = pair_of(join.left, join.right)
        if not pair or len(pair) == 1 or pair in facts.joins.pairs or pair in seen:
            continue
        if facts.joins.covers(join):
            seen.add(pair)
            left, right = copied_from(join.left)[0], copied_from(join.right)[0]
            tables = {origin.table for origin in pair}
            usual = [known for known in facts.joins.pairs if {o.table for o in known} == tables]
            urns = [facts.knowledge.urn(side.table) for side in (left, right)]
            yield Breach(
                f"No recorded query and no `relationships` test joins {left} to {right}.",
                _keys(join),
                join.line,
                urns[0] or urns[1],
                evidence=tuple(
                    sorted(
                        f"Known join: {' = '.join(sorted(map(str, p)))}"
                        for p in usual
                        if len(p) > 1
                    )
                ),
                about=tuple(urns),
            )


def _keys(join: Equality) -> str:
    return f"{copied_from(join.left)[0]} = {copied_from(join.right)[0]}"
