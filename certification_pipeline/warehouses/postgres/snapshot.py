"""Notices a table that the transaction's snapshot cannot show.

A table that was replaced, truncated or refreshed after the snapshot was taken looks empty to it,
or new, while every other table looks as it was.
"""

from collections.abc import Mapping

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.postgres.connection import Connection
from certification_pipeline.warehouses.postgres.spelling import string

# The catalog's tables answer from the snapshot, and its functions from the present. Only our own
# temp objects hold stronger locks. A new partition rightly looks empty, unless an old one has gone.
_REPLACED = """\
WITH locked (oid, name) AS (
  SELECT relation, relation::regclass::text FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype = 'relation'
  GROUP BY relation HAVING bool_and(mode = 'AccessShareLock')
), touched AS (
  TABLE locked
  UNION ALL SELECT inhrelid, name FROM pg_inherits JOIN locked ON inhparent = oid
  UNION ALL SELECT * FROM unnest(ARRAY[{oids}]::oid[], ARRAY[{names}]::text[])
)
SELECT name FROM touched LEFT JOIN pg_class USING (oid),
  coalesce(pg_partition_root(oid) <> oid, FALSE) AS is_partition
WHERE CASE WHEN relkind IS NULL THEN NOT is_partition
  ELSE pg_table_is_visible(oid) IS NULL OR relispartition <> is_partition
    OR (relfilenode <> 0 AND relfilenode <> pg_relation_filenode(oid)) END
LIMIT 1"""


def require_whole(connection: Connection, found: Mapping[int, str]) -> None:
    """Of the tables that the connection holds a lock on, and those that it `found` earlier."""
    oids, names = ", ".join(map(str, found)), ", ".join(map(string, found.values()))
    for table in connection.query(_REPLACED.format(oids=oids, names=names)):
        raise Inconclusive(
            Reason.DATABASE_LOCKED,
            f"{table['name']} was replaced or emptied while the sandbox was open, as it is when"
            " dbt builds it. Run again when the build has finished.",
        )
