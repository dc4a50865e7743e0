"""Shows that the role can write nowhere in the database, or refuses."""

from collections.abc import Collection

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.nodes import Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Access
from certification_pipeline.warehouses.base import WrongIdentity
from certification_pipeline.warehouses.postgres.connection import Connection
from certification_pipeline.warehouses.postgres.spelling import string

OLDEST_VERSION = 13
READER = "certify_reader"
_SHOWN = 3

_SERVER = """\
SELECT session_user AS login, current_database() AS database,
  current_setting('server_version_num')::int / 10000 AS version,
  has_database_privilege(current_database(), 'TEMPORARY') AS has_temp"""

# A query can take on any role of which the login is a member, whatever `role` the profile gives.
_WRITES = """\
WITH roles AS (
  SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')
    AND (rolname = session_user OR NOT (SELECT rolsuper FROM pg_roles WHERE rolname = session_user))
), schemas AS (
  SELECT *, EXISTS (SELECT FROM roles WHERE has_schema_privilege(roles.oid, n.oid, 'USAGE')) AS used
  FROM pg_namespace AS n WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), writes (place, role, what) AS (
  SELECT 1, rolname, what FROM roles, LATERAL (VALUES
    (rolsuper, 'is a superuser'), (rolcreaterole, 'has CREATEROLE'),
    (rolcreatedb, 'has CREATEDB'), (rolreplication, 'has REPLICATION'),
    (rolname IN ('pg_write_server_files', 'pg_execute_server_program'), 'can write files'),
    (has_database_privilege(oid, current_database(), 'CREATE'), 'can create schemas')
  ) AS powers (is_held, what) WHERE is_held
  UNION ALL
  SELECT 2, rolname, 'owns ' || pg_describe_object(classid, objid, 0)
  FROM roles JOIN pg_shdepend ON refobjid = roles.oid AND deptype = 'o'
  JOIN pg_database AS d ON datname = current_database()
    AND (dbid = d.oid OR (classid, objid) = ('pg_database'::regclass, d.oid))
  WHERE classid <> 'pg_default_acl'::regclass
    AND coalesce((pg_identify_object(classid, objid, 0)).schema, '') !~ '^pg_temp'
  UNION ALL
  SELECT 3, rolname, format('holds CREATE on schema %I', nspname) FROM roles, schemas
  WHERE has_schema_privilege(roles.oid, schemas.oid, 'CREATE')
  UNION ALL
  SELECT 4, rolname, format('holds %s on %I.%I', privilege, nspname, relname)
  FROM roles, schemas JOIN pg_class AS c ON relnamespace = schemas.oid,
    unnest(ARRAY['INSERT', 'UPDATE', 'DELETE', 'TRUNCATE', 'TRIGGER', 'USAGE']) AS privilege
  WHERE used AND CASE
    WHEN relkind = 'S' THEN CASE WHEN privilege IN ('UPDATE', 'USAGE')
      THEN has_sequence_privilege(roles.oid, c.oid, privilege) END
    WHEN relkind NOT IN ('r', 'p', 'v', 'f') OR privilege = 'USAGE' THEN FALSE
    WHEN privilege IN ('INSERT', 'UPDATE')
      THEN has_any_column_privilege(roles.oid, c.oid, privilege)
    ELSE has_table_privilege(roles.oid, c.oid, privilege) END
  UNION ALL
  SELECT 5, rolname, format('holds EXECUTE on %s, which writes outside the transaction', proname)
  FROM roles, pg_proc AS p
  WHERE proname IN ('dblink', 'dblink_exec', 'dblink_connect', 'dblink_connect_u', 'lo_export')
    AND has_function_privilege(roles.oid, p.oid, 'EXECUTE')
    AND has_schema_privilege(roles.oid, pronamespace, 'USAGE')
)
SELECT what, (array_agg(role ORDER BY role = session_user))[1] AS role
FROM writes WHERE what IS NOT NULL GROUP BY what ORDER BY min(place), what LIMIT 100"""

_GRANTS = """\
WITH schemas AS (SELECT * FROM pg_namespace WHERE nspname = ANY (ARRAY[{schemas}]::name[]))
SELECT quote_ident(current_database()) AS database,
  (SELECT string_agg(quote_ident(nspname), ', ' ORDER BY nspname) FROM schemas) AS schemas,
  (SELECT string_agg(DISTINCT relowner::regrole::text, ', ')
    FROM pg_class JOIN schemas ON schemas.oid = relnamespace) AS owners,
  (SELECT string_agg(nspname, ', ') FROM pg_namespace
    WHERE nspname = 'public' AND has_schema_privilege('public', oid, 'CREATE')) AS open"""


def require_read_only(connection: Connection, relations: Collection[Relation]) -> Access:
    [server] = connection.query(_SERVER)
    login = server["login"]
    if server["version"] < OLDEST_VERSION:
        reason = f"The sandbox needs PostgreSQL {OLDEST_VERSION} or later."
        raise Inconclusive(Reason.UNSUPPORTED_WAREHOUSE, reason)
    if writes := connection.query(_WRITES):
        told = [
            write["what"] + ("" if write["role"] == login else f" through {write['role']}")
            for write in writes[:_SHOWN]
        ]
        raise WrongIdentity(
            Reason.WRITABLE_IDENTITY,
            f"The role {login} {'; '.join(told)}{'; and more' if writes[_SHOWN:] else ''}. The"
            " sandbox runs only as a role that cannot write. `certify doctor` prints the grants"
            " that make one.",
            remedy(connection, relations),
        )
    if not server["has_temp"]:
        raise WrongIdentity(
            Reason.ACCESS_DENIED,
            f"The role {login} lacks TEMPORARY on the database {server['database']}, and the"
            " sandbox builds in temp tables.",
            remedy(connection, relations),
        )
    return Access(identity=login, scope=(server["database"],))


def remedy(connection: Connection, relations: Collection[Relation]) -> str:
    """dbt makes each table anew, so the reader needs its owners' default privileges too."""
    names = sorted({relation.schema or "public" for relation in relations})
    [found] = connection.query(_GRANTS.format(schemas=", ".join(map(string, names))))
    schemas, owners = found["schemas"], found["owners"]
    lines = [
        "Make a role that only reads, and sign the dbt target in with it when you certify:",
        f"CREATE ROLE {READER} LOGIN;  -- then: \\password {READER}",
        f"GRANT CONNECT, TEMPORARY ON DATABASE {found['database']} TO {READER};",
        schemas and f"GRANT USAGE ON SCHEMA {schemas} TO {READER};",
        schemas and f"GRANT SELECT ON ALL TABLES IN SCHEMA {schemas} TO {READER};",
        owners
        and f"ALTER DEFAULT PRIVILEGES FOR ROLE {owners} IN SCHEMA {schemas}"
        f" GRANT SELECT ON TABLES TO {READER};",
        found["open"] and "REVOKE CREATE ON SCHEMA public FROM PUBLIC;",
    ]
    return "\n".join(filter(None, lines))
