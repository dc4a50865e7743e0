"""Lays the sample project out as a git repository, with a production database and a catalog."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from certification_pipeline.errors import InputError
from certification_pipeline.project.checkout import export_commit
from certification_pipeline.project.git import Repository
from certification_pipeline.settings import KEPT_CATALOG, Settings

DEFAULT_FOLDER = Path("certify-demo")

_DATABASE = "prod.duckdb"
_GENERATED = (".certify", ".user.yml", _DATABASE, f"{_DATABASE}.wal", "logs", "target")
_AUTHOR = {"user.name": "Certify demo", "user.email": "demo@example.com"}
_HERE = Path(__file__).parent
# A wheel carries the sample inside the package, and a checkout keeps it at the top.
_SAMPLE = next(filter(Path.is_dir, (_HERE / "dbt_project", _HERE.parents[1] / "dbt_project")))


@dataclass(frozen=True)
class DemoFolder:
    path: Path

    @property
    def settings(self) -> Settings:
        return Settings(project_dir=self.path, profiles_dir=self.path)

    @property
    def exists(self) -> bool:
        return self._mark.is_file() and bool(self._mark.read_text())

    @property
    def is_fresh(self) -> bool:
        """Whether it was built today. Its data ends on that day, and then goes stale."""
        return self.exists and self._mark.read_text() == str(_today())

    def build(self) -> Path | None:
        """Returns where an earlier demo in this folder was put aside."""
        try:
            earlier = self._claim()
            left_out = shutil.ignore_patterns(*_GENERATED)
            shutil.copytree(_SAMPLE, self.path, ignore=left_out, dirs_exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot lay the demo out in {self.path}: {error}") from error
        self._start_repository()
        self.build_production()
        self._mark.write_text(str(_today()))
        return earlier

    def commit(self, message: str, *paths: str) -> str:
        repository = Repository(self.path)
        repository.run("add", "--", *paths)
        repository.run("commit", "--no-verify", "--message", message)
        return repository.text("rev-parse", "HEAD")

    def execute(self, sql: str) -> None:
        """On the production database."""
        import duckdb

        with duckdb.connect(self.path / _DATABASE) as connection:
            connection.execute(sql)

    @property
    def _mark(self) -> Path:
        return self.settings.state_path / "demo"

    def _claim(self) -> Path | None:
        if self._mark.is_file():
            return self._put_aside()
        if self.path.exists() and any(self.path.iterdir()):
            raise InputError(
                f"{self.path} holds files that the demo did not make. Choose another --dir."
            )
        self.settings.make_state_dir()
        self._mark.touch()
        return None

    def _put_aside(self) -> Path:
        """The user may have played with it, so nothing is deleted."""
        state = self.settings.state_path
        (state / "earlier").mkdir(exist_ok=True)
        aside = Path(tempfile.mkdtemp(prefix=f"{_today()}-", dir=state / "earlier"))
        (aside / state.name).mkdir()
        self._mark.write_text("")
        ours = {".git", "allowed_signers", *_GENERATED, *_sample_files()} - {state.name}
        kept = {state / "earlier", state / ".gitignore", self._mark}
        for entry in [*(self.path / name for name in ours), *set(state.iterdir()) - kept]:
            if entry.exists():
                entry.rename(aside / entry.relative_to(self.path))
        return aside

    def _start_repository(self) -> None:
        repository = Repository(self.path)
        repository.run("init", "--initial-branch=main")
        repository.run("config", "commit.gpgsign", "false")
        for key, value in _AUTHOR.items():
            if not repository.ask("config", key):
                repository.run("config", key, value)
        self.commit("FIN-101: Add the fee billing models", *_sample_files())

    def build_production(self) -> None:
        from certification_pipeline.demo.catalog import write_catalog
        from certification_pipeline.demo.production import load_sources
        from certification_pipeline.project.manifest import load_manifest

        load_sources(self.path / _DATABASE, _today())
        self.dbt_run()
        project = load_manifest(self.path / "target" / "manifest.json", self.path)
        write_catalog(project, self.path / _DATABASE, self.settings.state_path / KEPT_CATALOG)

    def rebuild(self, commit: str, unique_ids: Sequence[str]) -> list[str]:
        """Builds the models and their descendants from a commit. Returns all that dbt built."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = export_commit(Repository(self.path), commit, Path(scratch, "code")).root
            places = ("--project-dir", str(folder), "--profiles-dir", str(self.path))
            names = (f"{key.split('.', 2)[2]}+" for key in unique_ids)
            self.dbt_run(*places, "--full-refresh", "--select", *names)
            built = json.loads(Path(folder, "target", "run_results.json").read_bytes())
        return [result["unique_id"] for result in built["results"]]

    def dbt_run(self, *options: str) -> None:
        dbt = [sys.executable, "-c", "from dbt.cli.main import cli; cli()"]
        built = subprocess.run(
            [*dbt, "run", "--quiet", *options],
            cwd=self.path,
            env={name: value for name, value in os.environ.items() if not name.startswith("DBT_")},
            capture_output=True,
            text=True,
        )
        if built.returncode:
            raise InputError(f"dbt could not build the demo:\n{built.stdout}{built.stderr}")


def forget_real_settings() -> None:
    """The demo must not write to the ledger, catalog or webhook of a real deployment."""
    for name in list(os.environ):
        if name.startswith(("CERTIFY_", "DBT_", "DAGSTER_")):
            del os.environ[name]


def _sample_files() -> list[str]:
    return [entry.name for entry in _SAMPLE.iterdir() if entry.name not in _GENERATED]


def _today() -> date:
    return datetime.now(UTC).date()
