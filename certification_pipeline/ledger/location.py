"""Where the ledger is. By default, where `git clean` cannot reach and all worktrees look."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from certification_pipeline.errors import InputError
from certification_pipeline.ledger.sqlite_file import SqliteFile
from certification_pipeline.project.files import PROJECT_FILE
from certification_pipeline.project.git import Repository
from certification_pipeline.settings import STATE_FOLDER, Settings

_FILE = "ledger.db"


def ledger_url(settings: Settings) -> str:
    if settings.ledger:
        return settings.ledger
    repository = None if settings.state_dir else Repository.holding(settings.project_home)
    if repository is None:
        return str(SqliteFile(settings.make_state_dir() / _FILE))
    ledgers = (
        repository.root / repository.text("rev-parse", "--git-common-dir")
    ).resolve() / "certify"
    own = SqliteFile(ledgers / repository.prefix / _FILE)
    with suppress(OSError):  # a reader needs no folder, and a writer is told when it opens the file
        ledgers.mkdir(mode=0o700, exist_ok=True)
        own.path.parent.mkdir(parents=True, exist_ok=True)
    earlier = [SqliteFile(settings.state_path / _FILE)]
    if not own.has_held_a_ledger:
        earlier += map(SqliteFile, _elsewhere(repository, ledgers))
    if found := next((file for file in earlier if file.path.is_file()), None):
        return str(_moved(found, own))
    return str(own)


def _elsewhere(repository: Repository, ledgers: Path) -> Iterator[Path]:
    """In another worktree's state folder, or under a folder that the project has moved from."""
    for line in repository.text("worktree", "list", "--porcelain").splitlines():
        if line.startswith("worktree "):
            yield Path(line.removeprefix("worktree "), repository.prefix, STATE_FOLDER, _FILE)
    for path in ledgers.rglob(_FILE):
        project_file = path.relative_to(ledgers).with_name(PROJECT_FILE)
        is_gone = not (repository.root / project_file).exists()
        if is_gone and repository.ask("log", "-1", "--format=%H", "--", project_file.as_posix()):
            yield path


def _moved(earlier: SqliteFile, own: SqliteFile) -> SqliteFile:
    try:
        with FileLock(f"{own.path}.lock"):
            if not earlier.path.exists():  # another process has just moved it
                return own
            if own.path.exists():
                raise InputError(
                    f"The project has two ledgers, {own} and {earlier}. Either may have holds. "
                    "Keep the right one at the first place, and move the other out of the way."
                )
            earlier.move_to(own)
    except OSError:  # someone who may only read finds it where it is
        return earlier
    return own
