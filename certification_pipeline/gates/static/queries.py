"""Rules on a model's SQL."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from certification_pipeline.gates.static.reads import TableRead, name_parts, tables_read
from certification_pipeline.gates.static.stars import typed_line
from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.gates.static.typed_names import TypedName, may_spell_out, typed_names
from certification_pipeline.project.nodes import Hooks
from certification_pipeline.project.yaml_lines import Location
from certification_pipeline.rules import rule
from certification_pipeline.sql.parsing import UnparsedSql, parse

_METADATA_SCHEMAS = {"information_schema", "pg_catalog", "__tables__"}


@rule(
    "static",
    waivable=True,
    needs=("sql",),
    on_if=lambda policy: "hardcoded_relations" in policy.static.forbid,
)
def hardcoded_relations(subject: Subject) -> Iterator[Breach]:
    """Every table that a model reads comes from `ref()`, `source()` or `this`, in every Jinja
    branch and in its ephemeral parents. Reading the warehouse's own metadata is only a warning.

    dbt cannot see a typed name: it builds in the wrong order, mixes environments, and leaves the
    table out of the lineage.

    Use `ref()`, or declare the table as a source and use `source()`.
    """
    model = subject.model
    if model.language != "sql":
        return
    reads = list(tables_read(subject.query, subject.dialect)) if subject.query else []
    temporary = _temporary_tables(subject)
    reads = [read for read in reads if read.parts not in temporary]
    reads += (
        read for of_one in temporary.values() for read in of_one if read.parts not in temporary
    )
    rendered = {_likeness(read) for read in reads}
    reported = set()
    for author in model, *subject.project.inlined_parents(model.parents):
        if subject.query and not may_spell_out(author.raw_sql, (name for name, _ in rendered)):
            continue
        for name in typed_names(author.raw_sql, subject.dialect):
            if name.parts in temporary:
                continue
            if _likeness(name) in rendered or _may_be_unrendered(name, subject):
                reported.add(name.parts[-1])
                yield _hardcoded(name, Location(author.path, name.line))
    for read in _undeclared(reads, subject):
        if read.parts[-1] not in reported:
            reported.add(read.parts[-1])
            yield _hardcoded(read, subject.at_compiled(read.line, read.text))


@rule(
    "static",
    waivable=True,
    needs=("sql",),
    on_if=lambda policy: "select_star_in_final_cte" in policy.static.forbid,
)
def select_star_in_final_cte(subject: Subject) -> Iterator[Breach]:
    """A model spells out the columns that it returns. `select * from final` is fine where `final`
    names its columns, and so are stars in earlier CTEs.

    With a star, a change upstream changes this table with no commit to it.

    List the columns in the last select.
    """
    if not (star := subject.outputs.star):
        return
    message = f"The columns of {subject.model.label} come from a star, and are not spelled out."
    if typed := typed_line(subject, star):
        yield Breach(message, Location(subject.model.path, typed), fix="spells them out")
    else:
        line = next((node.meta["line"] for node in star.walk() if "line" in node.meta), None)
        yield Breach(message, subject.at_compiled(line))


def _temporary_tables(subject: Subject) -> dict[tuple[str, ...], list[TableRead]]:
    """Those that the model's header or a pre-hook makes, each with the tables that it reads."""
    hooks = subject.project.hooks.get(subject.model.unique_id, Hooks())
    tables = {}
    for sql in (hook.sql for hook in (hooks.header, *hooks.pre) if hook and hook.sql):
        with suppress(UnparsedSql):
            for made in parse(sql, subject.dialect):
                if made.find(exp.TemporaryProperty) and (table := made.find(exp.Table)):
                    query = made.find(exp.Query)
                    reads = tables_read(query, subject.dialect) if query else ()
                    tables[name_parts(table.name)] = [replace(read, line=None) for read in reads]
    return tables


def _likeness(name: TableRead) -> tuple[str, bool]:
    """What a typed name keeps when Jinja fills in its schema."""
    return name.parts[-1], len(name.parts) > 1


def _may_be_unrendered(name: TypedName, subject: Subject) -> bool:
    """Where the compiled query cannot speak for a name, the source's word has to do."""
    if len(name.parts) > 1:
        return name.is_conditional or subject.query is None
    if not (name.is_conditional and subject.query):
        return False
    return all(cte.alias.lower() != name.parts[0] for cte in subject.query.find_all(exp.CTE))


def _undeclared(reads: list[TableRead], subject: Subject) -> Iterator[TableRead]:
    parents = subject.project.tables_read(subject.model.parents)
    names = [name_parts(str(node.relation)) for node in (subject.model, *parents)]
    # An adapter, or an override of `ref()`, may leave the database out.
    declared = {name[start:] for name in names for start in range(len(name))}
    # On DuckDB, a source may stand for a file.
    may_read_files = any(parent.kind == "source" for parent in parents)
    for read in reads:
        if read.parts not in declared and not (read.is_file and may_read_files):
            yield read


def _hardcoded(name: TableRead, where: Location) -> Breach:
    message = f"`{name.text}` is read by name, not through `ref()` or `source()`."
    is_metadata = not _METADATA_SCHEMAS.isdisjoint(name.parts)
    return Breach(message, where, name.text, is_caution=is_metadata)
