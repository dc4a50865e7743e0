"""Where things are. What is required of a model is the policy's business."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from certification_pipeline.errors import InputError

KEPT_CATALOG = "catalog.json"
STATE_FOLDER = ".certify"

_PATHS = {"project_dir", "profiles_dir", "policy", "state_dir", "dbt_executable"}


@dataclass(frozen=True, repr=False)  # URLs may hold passwords
class Settings:
    """Each field is a command-line option and a `CERTIFY_` environment variable."""

    project_dir: Path = Path()
    repo: str | None = None
    profiles_dir: Path | None = None
    target: str | None = None
    policy: Path | None = None
    state_dir: Path | None = None
    ledger: str | None = None
    catalog: str | None = None
    dbt_executable: Path | None = None

    @classmethod
    def load(cls, environ: Mapping[str, str] = os.environ, **given: Any) -> Self:
        """What is given wins over the environment."""
        values: dict[str, Any] = {}
        for name in (field.name for field in fields(cls)):
            if value := given.get(name) or environ.get(f"CERTIFY_{name.upper()}"):
                values[name] = Path(value).expanduser() if name in _PATHS else value
        dbt_project_dir = environ.get("DBT_ENGINE_PROJECT_DIR") or environ.get("DBT_PROJECT_DIR")
        if dbt_project_dir and "repo" not in values:
            values.setdefault("project_dir", Path(dbt_project_dir))
        return cls(**values)

    @property
    def catalog_source(self) -> str | None:
        """What is named, else a snapshot that lies in the state folder."""
        kept = self.state_path / KEPT_CATALOG
        return self.catalog or (str(kept) if kept.is_file() else None)

    @property
    def project_home(self) -> Path:
        """The user's own project folder, which a relative DuckDB path starts from."""
        if self.repo:
            checked_out = Path(self.repo, self.project_dir)
            return (checked_out if checked_out.is_dir() else Path()).resolve()
        if not (self.project_dir / "dbt_project.yml").is_file():
            raise InputError(
                f"There is no dbt_project.yml in {self.project_dir.resolve()}. "
                "Name the dbt project's folder with --project-dir."
            )
        return self.project_dir.resolve()

    @property
    def state_path(self) -> Path:
        beside = self.project_home if self.repo else self.project_dir
        return (self.state_dir or beside / STATE_FOLDER).resolve()

    def make_state_dir(self) -> Path:
        """Create the state folder, which git then ignores."""
        path = self.state_path
        try:
            path.mkdir(parents=True, exist_ok=True)
            if not (path / ".gitignore").exists():
                (path / ".gitignore").write_text("*\n")
        except OSError as error:
            raise InputError(
                f"Cannot keep state in {path}: {error.strerror}. Choose another --state-dir."
            ) from error
        return path
