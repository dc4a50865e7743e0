"""A user's dbt-postgres target, and the connections that are made with it."""

import re
from pathlib import Path
from typing import Any

import psycopg

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.postgres.spelling import string

_ALIASES = {"database": "dbname", "pass": "password"}
_FILES = ("sslcert", "sslkey", "sslrootcert")
_KEYS = ("host", "port", "user", "password", "dbname", "sslmode", "keepalives_idle", *_FILES)
_CANNOT_SIGN_IN = re.compile(r"authentication failed|pg_hba|password|role \"|permission denied")

# A query that waits for a lock while it holds others could be in a deadlock with a build, and the
# server might end the build. So it gives up at once, and is tried again.
_LOCK_TIMEOUT_MS = 20


class Profile:
    def __init__(self, target: Target) -> None:
        self._incomplete = target.incomplete
        self._output = {_ALIASES.get(key, key): value for key, value in target.output.items()}
        for key in filter(self._output.get, _FILES):  # dbt runs in the project's folder
            self._output[key] = str(target.base_dir / Path(self._output[key]).expanduser())
        self.database = str(self._output.get("dbname", ""))
        self.server = f"{self._output.get('host', '')}:{self._output.get('port', '')}"

    def connect(self, name: str) -> psycopg.Connection[Any]:
        """As the profile's user, before its `role` is taken."""
        if self._incomplete:
            raise Inconclusive(Reason.NO_CREDENTIALS, self._incomplete)
        path = str(self._output.get("search_path") or "").replace(" ", "\\ ")
        try:
            return psycopg.connect(
                autocommit=True,
                prepare_threshold=None,
                application_name=name,
                client_encoding="utf8",
                connect_timeout=self._output.get("connect_timeout") or 10,
                options=f"-c search_path={path}" if path else None,
                **{key: self._output[key] for key in _KEYS if self._output.get(key)},
            )
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            code = Reason.CONNECTION_LOST
            if re.search(r'database ".*" does not exist', cause):
                code = Reason.DATABASE_MISSING
            elif _CANNOT_SIGN_IN.search(cause):
                code = Reason.NOT_AUTHENTICATED
            raise Inconclusive(code, f"PostgreSQL at {self.server}: {cause}") from None

    def settings(self, name: str, seconds: int) -> str:
        """Run before each statement, since any query can change them for those that follow."""
        settings = {
            "application_name": string(name),
            "statement_timeout": seconds * 1000,
            "idle_in_transaction_session_timeout": seconds * 1000,
            "lock_timeout": _LOCK_TIMEOUT_MS,
            "row_security": "off",  # a policy that would hide rows is an error
            "jit": "off",  # it takes longer to compile a comparison than to run it
            "client_encoding": "utf8",
            "standard_conforming_strings": "on",
            "datestyle": "iso",
            "extra_float_digits": 1,
        }
        statements = [
            f"SET LOCAL ROLE {role}" if (role := self._output.get("role")) else "RESET ROLE"
        ]
        statements += (f"SET LOCAL {key} = {value}" for key, value in settings.items())
        # The server then notices a client that was killed. Not every version and system can.
        check = string("client_connection_check_interval")
        statements.append(
            f"SELECT set_config({check}, '1s', true)"
            f" WHERE current_setting({check}, true) IS NOT NULL AND version() ~ 'linux|darwin'"
        )
        return "; ".join(statements)

    def dbt_output(self, name: str) -> dict[str, Any]:
        """The compile guard takes the `role`."""
        kept = {key: value for key, value in self._output.items() if key != "role"}
        return kept | {"threads": 1, "autocommit": False, "application_name": name}
