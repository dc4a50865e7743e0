"""The rule that says who is downstream."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from certification_pipeline.gates.catalog.subject import Breach, Facts, Subject, Unchecked
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.rules import rule
from certification_pipeline.words import counted

MAX_NAMED = 200

_KINDS = ("exposure", "dashboard", "chart", "dataset")


class _Reader(NamedTuple):
    kind: str
    name: str
    owners: str


@rule("catalog", "info", waivable=True, needs=("lineage",))
def blast_radius(subject: Subject, facts: Facts) -> Iterator[Breach | Unchecked]:
    """Says who consumes what this model or statement rewrites.

    A change to a table is a change to every dataset, chart and dashboard that is built on it.

    Tell their owners if the meaning of a column changes.
    """
    for write in {w.table: w for w in reversed(subject.found.writes)}.values():
        urn = facts.knowledge.urn(write.table)
        if urn and (outage := facts.outages.get("lineage")):
            yield Unchecked(f"Lineage could not be read. {outage.reason}", outage)
        readers = {
            (c.kind, c.name.lower() if c.kind == "dataset" else c.urn): _Reader(
                c.kind, c.name, ", ".join(c.owners)
            )
            for c in facts.consumers.get(urn or "", ())
        }
        if subject.model and facts.project:
            for reader in _in_dbt(subject.model, facts.project):
                key = (reader.kind, reader.name.lower())
                if key not in readers or not readers[key].owners:
                    readers[key] = reader
        if readers:
            listed = sorted(readers.values(), key=lambda r: (_KINDS.index(r.kind), r))
            counts = Counter(reader.kind for reader in listed)
            summary = ", ".join(counted(n, kind) for kind, n in counts.items())
            lines = [f"{kind} {name} ({by or 'no owner'})" for kind, name, by in listed[:MAX_NAMED]]
            lines += [f"and {len(listed) - MAX_NAMED:,} more"] * (len(listed) > MAX_NAMED)
            message = f"Downstream of {write.table[-1]}: {summary}."
            yield Breach(message, write.table[-1], write.line, urn, evidence=tuple(lines))


def _in_dbt(model: Model, project: Project) -> Iterator[_Reader]:
    below, tables = project.descendants([model.unique_id]), project.derived(_tables)
    yield from (tables[key] for key in below if key in tables)
    below.add(model.unique_id)
    for exposure in project.exposures:
        if not below.isdisjoint(exposure.parents):
            yield _Reader("exposure", exposure.name, exposure.owner or "")


def _tables(project: Project) -> dict[str, _Reader]:
    return {
        key: _Reader("dataset", str(node.relation), node.owner or "")
        for key, node in project.nodes.items()
        if not (isinstance(node, Model) and node.is_ephemeral)
    }
