"""What the catalog and dbt's YAML say of each table. The catalog is asked in batches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from certification_pipeline.catalogs.base import Catalog, Dataset, Field
from certification_pipeline.gates.catalog.labels import labels_of, labels_of_table, marks_pii
from certification_pipeline.policy import Policy
from certification_pipeline.project.nodes import Node
from certification_pipeline.sql.names.resolution import Table
from certification_pipeline.sql.names.session import folded
from certification_pipeline.sql.names.shapes import shape_of_text
from certification_pipeline.sql.names.values import (
    Column,
    Gap,
    Name,
    Origin,
    Row,
    TableName,
    Value,
    stored,
    struct_of,
)

T = TypeVar("T")


class Knowledge:
    def __init__(
        self, catalog: Catalog | None, dialect: str, policy: Policy, nodes: Iterable[Node] = ()
    ) -> None:
        self.dialect = dialect
        self._catalog = catalog
        self._pii_labels = policy.catalog.pii_labels
        self._nodes: dict[TableName, list[Node]] = defaultdict(list)
        for node in nodes:
            self._nodes[folded(node.relation.parts)].append(node)
        self._datasets: dict[TableName, Dataset | None] = {}
        self._wanted: set[TableName] = set()
        self._tables: dict[TableName, Table] = {}
        self._pii: dict[TableName, set[str]] = {}

    def settled(self, work: Callable[[], T]) -> T:
        """Only resolving SQL shows which tables it names. So resolve, fetch and resolve anew."""
        self.fetch(())
        result = work()
        while self._wanted:
            self.fetch(())
            result = work()
        return result

    def fetch(self, names: Iterable[TableName]) -> None:
        wanted = sorted((self._wanted | set(map(self._spelled, names))) - self._datasets.keys())
        found = self._catalog.datasets(wanted) if self._catalog and wanted else {}
        self._datasets |= {dataset.name: dataset for dataset in found.values()}
        self._datasets |= {name: found.get(name) for name in wanted}
        self._wanted.clear()

    def dataset(self, name: TableName) -> Dataset | None:
        """None also for one that is yet to be fetched."""
        name = self._spelled(name)
        if name not in self._datasets:
            self._wanted.add(name)
        return self._datasets.get(name)

    def urn(self, name: TableName | None) -> str | None:
        dataset = self.dataset(name) if name else None
        return dataset.urn if dataset else None

    def nodes(self, name: TableName) -> Sequence[Node]:
        """What dbt builds or declares under that name."""
        return self._nodes.get(folded(name), ())

    def table(self, name: TableName) -> Table:
        dataset = self.dataset(name)
        name = dataset.name if dataset else self._spelled(name)
        if not dataset or not dataset.fields:
            return Table(name, stored(self._declared(name), name))
        if name not in self._tables:
            self._tables[name] = Table(name, stored(self._row(self._fields(dataset)), name))
        return self._tables[name]

    def cte(self, name: str, row: Row) -> Row:
        return row

    def is_pii(self, origin: Origin) -> bool:
        """Whether the column is marked, or the struct that it is a field of."""
        if origin.table not in self._pii:
            self._pii[origin.table] = self._marked(origin.table)
        marked, path = self._pii[origin.table], origin.path
        return any(".".join(path[:length]) in marked for length in range(1, len(path) + 1))

    def is_pii_table(self, name: TableName) -> bool:
        dataset = self.dataset(name)
        declared = (label for node in self.nodes(name) for label in labels_of_table(node))
        return self._marks_pii([*declared, *(dataset.labels if dataset else ())])

    def _marked(self, name: TableName) -> set[str]:
        """Dotted, so that it does not matter whether a dot is part of a name."""
        labelled = [(".".join(f.path), list(f.labels)) for f in self._fields(self.dataset(name))]
        labelled += [(c.name, labels_of(c)) for node in self.nodes(name) for c in node.columns]
        return {column.lower() for column, labels in labelled if self._marks_pii(labels)}

    def _marks_pii(self, labels: Iterable[str]) -> bool:
        return any(marks_pii(label, self._pii_labels) for label in labels)

    def _fields(self, dataset: Dataset | None) -> Sequence[Field]:
        fields = (dataset and dataset.fields) or ()
        if self.dialect != "bigquery":
            return fields
        # There no name has a dot, so `a.b` is a field even if the catalog does not list `a`.
        return [
            replace(f, path=tuple(f.path[0].split("."))) if "." in f.path[0] else f for f in fields
        ]

    def _spelled(self, name: TableName) -> TableName:
        nodes = self.nodes(name)
        return nodes[0].relation.parts if nodes else name

    def _declared(self, name: TableName) -> Row:
        """YAML may list only some columns, so it convicts none. Their marks still count."""
        names = [column.name for node in self.nodes(name) for column in node.columns]
        # `a.b` may be a struct's field, and outside BigQuery also a column with a dot in its name.
        paths = [tuple(each.split(".")) for each in names if _may_be_field(each)]
        paths += [
            (each,) for each in names if self.dialect != "bigquery" or not _may_be_field(each)
        ]
        return _partial(paths, f"the catalog has no columns for {name[-1]}")

    def _row(self, fields: Sequence[Field], depth: int = 0) -> Row:
        by_name: dict[str, list[Field]] = defaultdict(list)
        for field in fields:
            by_name[field.path[depth]].append(field)
        # DataHub's Snowflake source writes every name in lower case, whatever it was.
        keeps_case = self.dialect == "postgres" or (
            self.dialect == "snowflake" and any(name != name.lower() for name in by_name)
        )
        columns = []
        for name, (own, *_) in by_name.items():
            nested = [field for field in by_name[name] if len(field.path) > depth + 1]
            shape = shape_of_text(own.native_type if own not in nested else "", self.dialect)
            if nested and not shape.fields and shape.kind != "json":
                shape = struct_of(self._row(nested, depth + 1))
            columns.append(Column(Name(name, name.lower(), keeps_case and not depth), shape))
        return Row(columns)


def _may_be_field(name: str) -> bool:
    return "." in name and all(part.isidentifier() for part in name.split("."))


def _partial(paths: Sequence[tuple[str, ...]], why: str) -> Row:
    below: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for first, *rest in paths:
        below[first.lower()] += [tuple(rest)] if rest else []
    columns = [
        Column(Name.loose(name), struct_of(_partial(nested, why)) if nested else Value())
        for name, nested in below.items()
    ]
    return Row(columns, Gap(why, is_told=True))
