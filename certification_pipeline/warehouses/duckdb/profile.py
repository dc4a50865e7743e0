"""A user's DuckDB profile, cut down to what can only read local databases."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason

IN_MEMORY = ":memory:"

# These change what a query means, and nothing else. Every other setting is dropped.
MEANINGFUL_SETTINGS = (
    "calendar",
    "default_collation",
    "default_null_order",
    "default_order",
    "ieee_floating_point_ops",
    "integer_division",
    "old_implicit_casting",
    "order_by_non_integer_literal",
    "scalar_subquery_error_on_multiple_rows",
    "timezone",
)
# Both are for good once set, which is after the databases are attached. The first alone still
# lets a query detach a database, and then overwrite its file or attach it for writing.
_SEAL = {"enable_external_access": "false", "disabled_filesystems": "LocalFileSystem"}


@dataclass(frozen=True)
class Profile:
    path: str
    attached: Mapping[str, str]
    """Local DuckDB files, by the name that queries know them by."""
    settings: Mapping[str, str]
    """To be set after attaching, and before any query."""
    names: Mapping[str, str]
    """The profile's `database` and `schema`, from which dbt names relations."""

    @classmethod
    def of(cls, target: Target) -> Self:
        output = target.output
        given = (output.get("config_options") or {}) | (output.get("settings") or {})
        kept = {key.lower(): str(given[key]) for key in given if key.lower() in MEANINGFUL_SETTINGS}
        attachments = output.get("attach") or ()
        return cls(
            path=_located(str(output.get("path") or IN_MEMORY), target.base_dir),
            attached={
                entry.get("alias") or _name_of(entry["path"]): _located(
                    entry["path"], target.base_dir
                )
                for entry in attachments
                if _is_local_duckdb(entry)
            },
            settings=kept | _SEAL,
            names={key: output[key] for key in ("database", "schema") if output.get(key)},
        )

    @property
    def databases(self) -> dict[str, str]:
        return {_name_of(self.path): self.path, **self.attached}

    def moved_to(self, folder: Path) -> Self:
        """Each file has a folder of its own there, and keeps its name, which names its database."""
        paths = {
            path: str(folder / str(number) / Path(path).name) if is_file(path) else path
            for number, path in enumerate([self.path, *self.attached.values()])
        }
        attached = {name: paths[path] for name, path in self.attached.items()}
        return replace(self, path=paths[self.path], attached=attached)

    def opens(self, database: str) -> bool:
        return database.lower() in map(str.lower, self.databases)

    def require_files(self) -> None:
        if self.path == IN_MEMORY and not self.attached:
            raise Inconclusive(
                Reason.DATABASE_MISSING,
                "The target's DuckDB is in memory, so it holds no production. Give it a `path`.",
            )
        for path in set(self.databases.values()) - {IN_MEMORY}:
            if not is_file(path):
                raise not_a_file("The target's database")  # its address may hold a token
            if not Path(path).is_file():
                raise Inconclusive(
                    Reason.DATABASE_MISSING,
                    f"There is no database at {path}. Build production with `dbt run`, or correct"
                    " the profile's `path`.",
                )

    def config(self, memory_limit_mb: int) -> dict[str, Any]:
        """What a connection starts with."""
        return {
            # An empty database in memory cannot be opened read-only, and keeps nothing anyway.
            "access_mode": "automatic" if self.path == IN_MEMORY else "read_only",
            "memory_limit": f"{memory_limit_mb}MiB",
            "temp_directory": "",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "allowed_configs": [*MEANINGFUL_SETTINGS, *_SEAL],
            "lock_configuration": True,
        }

    def dbt_output(self, memory_limit_mb: int) -> dict[str, Any]:
        attach = [
            {"path": path, "alias": alias, "read_only": True}
            for alias, path in self.attached.items()
        ]
        database = self.names.get("database")
        if database and database not in self.databases:  # dbt insists that it is attached
            attach.append({"path": IN_MEMORY, "alias": database})
        return {
            "type": "duckdb",
            "path": self.path,
            **self.names,
            "threads": 1,
            "attach": attach,
            "config_options": self.config(memory_limit_mb),
            "settings": dict(self.settings),
        }


def is_file(path: str) -> bool:
    """As opposed to `md:`, `s3://` or memory. A scheme of one letter is a Windows drive."""
    return path != IN_MEMORY and not re.match(r"[a-zA-Z][\w+.-]+:", path)


def not_a_file(what: str) -> Inconclusive:
    return Inconclusive(
        Reason.EXTERNAL_ACCESS,
        f"{what} is not a local DuckDB file that the profile names. The sandbox opens no other.",
    )


def _is_local_duckdb(attachment: Mapping[str, Any]) -> bool:
    kind = attachment.get("type") or (attachment.get("options") or {}).get("type") or "duckdb"
    path = attachment.get("path")
    return str(kind).lower() == "duckdb" and isinstance(path, str) and is_file(path)


def _located(path: str, base_dir: Path) -> str:
    return str((base_dir / Path(path).expanduser()).absolute()) if is_file(path) else path


def _name_of(path: str) -> str:
    if path == IN_MEMORY:
        return "memory"
    name = Path(path if is_file(path) else path.partition(":")[2].partition("?")[0]).name
    return name.lstrip(".").partition(".")[0] or "my_db"
