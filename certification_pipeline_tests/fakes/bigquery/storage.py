"""Tables: BigQuery's description of each, and its rows in DuckDB."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache

import duckdb
import sqlglot
from sqlglot import exp

from certification_pipeline_tests.fakes.bigquery import wire
from certification_pipeline_tests.fakes.bigquery.errors import ApiError
from certification_pipeline_tests.fakes.googlesql import PSEUDO_COLUMNS

TIME_TRAVEL = timedelta(days=7)


@dataclass
class Table:
    name: str
    columns: dict[str, str]
    partition_by: str | None = None
    """A column, or `_PARTITIONTIME`."""
    require_partition_filter: bool = False
    bytes_per_value: int = 8
    """Raise it to make a few rows cost like many."""
    estimate_factor: float = 1
    """What a dry run says, as a share of the truth."""
    external: bool = False
    row_filter: str | None = None
    """A row access policy."""
    modified: datetime = field(default_factory=lambda: datetime.now(UTC))
    replaced: "Table | None" = field(default=None, repr=False)
    """The table of this name before it."""
    stored_as: str = field(default="", repr=False)

    def as_of(self, time):
        if time >= max(self.modified, datetime.now(UTC) - TIME_TRAVEL):
            return self
        if self.replaced:
            return self.replaced.as_of(time)
        raise ApiError("invalidQuery", f"Invalid time travel timestamp {time} for {self.name}")

    def resource(self):
        project, dataset, table = self.name.split(".")
        visible = [item for item in self.columns.items() if item[0] not in PSEUDO_COLUMNS]
        resource = {
            "tableReference": {"projectId": project, "datasetId": dataset, "tableId": table},
            "type": "EXTERNAL" if self.external else "TABLE",
            "schema": wire.schema(visible),
            "lastModifiedTime": str(int(self.modified.timestamp() * 1000)),
            "requirePartitionFilter": self.require_partition_filter,
        }
        if self.partition_by:
            resource["timePartitioning"] = {"type": "DAY"}
            if self.partition_by not in PSEUDO_COLUMNS:
                resource["timePartitioning"]["field"] = self.partition_by
        return resource


class Storage:
    def __init__(self, location):
        self.location = location
        self.routines = set()
        self.tables = {}
        self.datasets = set()
        self.duckdb = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        self.duckdb.execute("SET TimeZone = 'UTC'")
        self._made = 0

    def create(self, name, columns, **options):
        """An empty table that nothing can see yet."""
        self._made += 1
        table = Table(name, dict(columns), stored_as=f"stored_{self._made}", **options)
        definitions = ", ".join(f'"{c}" {duckdb_type(t)}' for c, t in table.columns.items())
        self.duckdb.execute(f"CREATE TABLE {table.stored_as} ({definitions})")
        return table

    def copy_from(self, database, project):
        self.duckdb.execute(f"ATTACH '{database}' AS {database.stem} (READ_ONLY)")
        listed = "FROM (SHOW ALL TABLES) WHERE database = ?"
        found = self.duckdb.execute(listed, [database.stem]).fetchall()
        for _, schema, name, columns, types, _ in found:
            types = (exp.DataType.build(each.partition("(")[0], dialect="duckdb") for each in types)
            definitions = zip(
                columns, (each.sql("bigquery").partition("(")[0] for each in types), strict=True
            )
            table = self.create(f"{project}.{schema}.{name}", definitions)
            self.duckdb.execute(
                f"INSERT INTO {table.stored_as} FROM {database.stem}.{schema}.{name}"
            )
            self.publish(table)
        self.duckdb.execute(f"DETACH {database.stem}")

    def publish(self, table):
        table.replaced = self.tables.get(table.name)
        self.tables[table.name] = table
        self.datasets.add(table.name.rpartition(".")[0])

    def get(self, name):
        if name not in self.tables:
            raise self.not_found("Table", name)
        return self.tables[name]

    def not_found(self, kind, name):
        """As a query words it."""
        name = name.replace(".", ":", 1)
        where = f"was not found in location {self.location}"
        return ApiError("notFound", f"Not found: {kind} {name} {where}")


def exact_numerics(node):
    """Left alone, NUMERIC would become DuckDB's DECIMAL(18, 3)."""
    if isinstance(node, exp.DataType) and node.is_type("decimal", "bigdecimal"):
        sizes = ", ".join(size.sql() for size in node.expressions) or "38, 9"
        return exp.DataType.build(f"DECIMAL({sizes})", dialect="duckdb")
    return node


@cache
def duckdb_type(type_name):
    parsed = sqlglot.parse_one(type_name, read="bigquery", into=exp.DataType)
    return parsed.transform(exact_numerics).sql("duckdb")
