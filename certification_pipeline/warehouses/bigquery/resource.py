"""A project, a dataset or a table."""

from typing import NamedTuple, Self

from google.cloud.bigquery import DatasetReference, TableReference

from certification_pipeline.policy.sandbox import BIGQUERY_RESOURCE
from certification_pipeline.project.nodes import Relation


class Resource(NamedTuple):
    project: str
    dataset: str = ""
    table: str = ""

    @classmethod
    def named(cls, name: str) -> Self:
        parts = BIGQUERY_RESOURCE.fullmatch(name)
        assert parts, "the policy has checked it"
        return cls(*parts.groups(""))

    @classmethod
    def of(cls, relation: Relation, default_project: str) -> Self:
        return cls(relation.database or default_project, relation.schema or "", relation.identifier)

    @property
    def dataset_reference(self) -> DatasetReference:
        return DatasetReference(self.project, self.dataset)

    @property
    def table_reference(self) -> TableReference:
        return TableReference(self.dataset_reference, self.table)

    @property
    def with_containers(self) -> set["Resource"]:
        """Those that can hold a grant, which wildcards and BigQuery's own views cannot."""
        levels = [Resource(self.project), Resource(self.project, self.dataset), self]
        dataset, table = self.dataset.lower(), self.table.lower()
        if dataset.startswith("region-") or dataset.endswith("information_schema"):
            return set(levels[:1])
        is_virtual = "*" in table or table.startswith(("information_schema.", "__tables"))
        return set(levels[:2] if is_virtual else levels)

    @property
    def is_real(self) -> bool:
        """Not a wildcard, or one of BigQuery's own views."""
        return self in self.with_containers

    def __str__(self) -> str:
        return ".".join(filter(None, self))
