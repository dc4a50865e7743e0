"""The rules about names that stand for nothing."""

from collections.abc import Iterator, Sequence

from certification_pipeline.catalogs.base import Dataset
from certification_pipeline.catalogs.names import shard_names
from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.gates.catalog.spelling import is_near_miss, nearest
from certification_pipeline.gates.catalog.subject import Breach, Facts, Subject
from certification_pipeline.report import Severity
from certification_pipeline.rules import rule
from certification_pipeline.sql.lineage import copied_from
from certification_pipeline.sql.names.resolution import Miss, Use
from certification_pipeline.sql.names.values import Name


@rule("catalog", waivable=True, needs=("sql",))
def phantom_column(subject: Subject, facts: Facts) -> Iterator[Breach]:
    """Every column and struct field that the SQL names exists in its source.

    SQL can compile and read well, and still name a column that was never there or that a parent
    has dropped.

    Correct the name. If the column is new in a source, ingest that source's schema again.
    """
    seen = set()
    for miss in subject.found.misses:
        key = (miss.name.lower(), miss.doubt or (miss.line, *(p.label for p in miss.places)))
        if key not in seen:
            seen.add(key)
            yield _explained(miss, facts.knowledge)
    for use in subject.uses:
        urn = facts.knowledge.urn(use.name)
        if urn and subject.tables.table(use.name).row.gap:
            message = f"The catalog has no schema for {use.name[-1]}, so its columns are unchecked."
            yield Breach(message, use.name[-1], use.line, urn, remedy=_INGEST, severity="unknown")


_INGEST = "If the table exists, ingest it, so that its columns can be checked."


def _explained(miss: Miss, knowledge: Knowledge) -> Breach:
    known = [place for place in miss.places if not place.row.gap] or miss.places
    real = sorted({column.name.text for place in known for column in place.row.columns})
    meant = nearest(miss.name, real)
    near = tuple(name for name in real if is_near_miss(miss.name, name))
    labels = list(dict.fromkeys(place.label for place in miss.places))
    if miss.doubt:
        message = f"`{miss.name}` cannot be checked, because {miss.doubt}."
    elif len(labels) == 1:
        message = f"{labels[0]} has no {miss.noun} `{miss.name}`."
    else:
        among = f" in {', '.join(labels[:-1])} or {labels[-1]}" if labels else " in scope here"
        message = f"There is no {miss.noun} `{miss.name}`{among}."
    if meant:
        is_case = meant.lower() == miss.name.lower()
        message += f" Did you mean `{meant}`{', in quotes and in that case' if is_case else ''}?"
    remedy = "If the name is right, nothing needs doing." if miss.doubt else None
    urn = _proof(miss, meant, knowledge)
    severity: Severity | None = "unknown" if miss.doubt else None
    return Breach(
        message, miss.name, miss.line, urn, meant, remedy, near_misses=near, severity=severity
    )


def _proof(miss: Miss, meant: str | None, knowledge: Knowledge) -> str | None:
    """The dataset that has the column that was meant, or else the first that lacks this one."""
    holders = [p for p in miss.places if meant and p.row.find(Name.loose(meant))]
    for place in (*holders, *miss.places):
        meant_value = place.row.find(Name.loose(meant)) if meant else None
        values = [meant_value] if meant_value else place.row.values
        tables = [place.table, *(o.table for value in values for o in copied_from(value)[:1])]
        if urn := next(filter(None, map(knowledge.urn, tables)), None):
            return urn
    return None


def unknown_tables(subject: Subject, knowledge: Knowledge) -> list[Use]:
    return [
        use
        for use in subject.uses
        if not knowledge.dataset(use.name) and subject.tables.table(use.name).row.gap
    ]


@rule("catalog", waivable=True, needs=("sql",))
def phantom_table(subject: Subject, facts: Facts) -> Iterator[Breach]:
    """Every table that the SQL names is in the catalog.

    A name that is one edit from a real table's is a typo. Any other may be a table that nobody
    has ingested, so it does not block, but its columns go unchecked.

    Correct the name, or ingest the table.
    """
    for use in unknown_tables(subject, facts.knowledge):
        name, table = ".".join(use.name), use.name[-1]
        is_typed = not facts.knowledge.nodes(use.name)
        others = facts.neighbours.get(use.name[:-1], ()) if is_typed else ()
        near = _near_misses(table, others, has_shards=facts.knowledge.dialect == "bigquery")
        if meant := nearest(table, near):
            message = (
                f"There is no table {name}. Did you mean `{meant}`? Its columns are unchecked."
            )
            urn = near[meant].urn
            yield Breach(message, name, use.line, urn, meant, near_misses=tuple(near))
        else:
            message = f"The catalog does not know {name}, so its columns are unchecked."
            is_partial = len(use.name) < 3 and subject.model is None
            remedy = _COMPLETE if is_partial else _INGEST
            yield Breach(message, name, use.line, remedy=remedy, severity="unknown")


def _near_misses(typed: str, others: Sequence[Dataset], has_shards: bool) -> dict[str, Dataset]:
    """By the name to write in its place. A shard or a wildcard keeps its suffix."""
    bases = shard_names((typed,)) if has_shards else []
    stem = bases[0][0] if bases else typed
    near = {}
    for other in others:
        real = other.name[-1].removesuffix("_yyyymmdd")
        is_matched = typed.endswith("*") and f"{real}_".lower().startswith(typed[:-1].lower())
        if is_matched:
            return {}
        if is_near_miss(stem, real):
            near[real + typed[len(stem) :]] = other
        elif is_near_miss(typed, real) and "*" not in typed:
            near[real] = other
    return near


_COMPLETE = "Write its full name, or give --default-database and --default-schema."


@rule("catalog", "unknown", waivable=True)
def unparsed_sql(subject: Subject, facts: Facts) -> Iterator[Breach]:
    """The SQL can be read.

    Nothing is known about SQL that could not be read, so it is neither a pass nor a failure.

    Mend the SQL. If the warehouse accepts it as it is, waive `unparsed_sql`.
    """
    for reason, line in subject.found.unread:
        yield Breach(f"The SQL cannot be read: {reason.rstrip('.')}.", None, line)
