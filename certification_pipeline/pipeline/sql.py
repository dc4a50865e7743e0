"""`certify sql`: the catalog gate on SQL files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlglot import Dialects

from certification_pipeline.catalogs import open_catalog
from certification_pipeline.errors import Inconclusive, InputError, did_you_mean
from certification_pipeline.gates.catalog import SqlChecker
from certification_pipeline.gates.catalog.gate import Judgement
from certification_pipeline.gates.catalog.outcomes import DatasetOutcome
from certification_pipeline.pipeline.selection import policy_of
from certification_pipeline.report import GateResult, Report, Result, verdict_of
from certification_pipeline.settings import Settings
from certification_pipeline.sql.parsing import MAX_SQL_CHARACTERS, UnparsedSql

_WHY_A_REHEARSAL = "`certify sql` runs only the catalog gate."


@dataclass(frozen=True)
class CheckedFiles:
    report: Report
    outcomes: Mapping[str, Sequence[DatasetOutcome]]


def open_checker(
    settings: Settings, dialect: str, database: str | None = None, schema: str | None = None
) -> SqlChecker:
    dialect = dialect.strip().lower().replace("postgresql", "postgres")
    known = [each.value for each in Dialects if each.value]
    if dialect not in known:
        hint = did_you_mean(dialect, known) or " Try bigquery, snowflake, postgres or duckdb."
        raise InputError(f"There is no dialect `{dialect}`.{hint}")
    if not (source := settings.catalog_source):
        raise InputError("SQL is checked against a catalog. Name one with --catalog.")
    policy = policy_of(settings)
    catalog = open_catalog(source, dialect, policy.datahub)
    return SqlChecker(catalog, dialect, policy, database, schema)


def check_files(checker: SqlChecker, paths: Sequence[str]) -> CheckedFiles:
    texts = {name: read_sql(Path(name)) for path in paths for name in _files_at(path)}
    return check_texts(checker, texts)


def check_texts(checker: SqlChecker, texts: Mapping[str, str | UnparsedSql]) -> CheckedFiles:
    try:
        judged = checker.check(texts)
    except Inconclusive as outage:
        judged = dict.fromkeys(texts, Judgement(GateResult.judge("catalog", doubt=outage)))
    results = tuple(
        Result(
            subject=path,
            verdict=verdict_of([judgement.result], "rehearsal"),
            mode="rehearsal",
            mode_reason=_WHY_A_REHEARSAL,
            gates=(judgement.result,),
            path=path,
            platform=checker.dialect,
        )
        for path, judgement in judged.items()
    )
    return CheckedFiles(Report(results=results), {path: j.outcomes for path, j in judged.items()})


def _files_at(given: str) -> Iterator[str]:
    path = Path(given)
    if not path.exists():
        raise InputError(f"There is no file or folder {given}.")
    if not path.is_dir():
        yield given
        return
    found = [
        file.relative_to(path) for file in sorted(path.rglob("*.[sS][qQ][lL]")) if not file.is_dir()
    ]
    shown = [file for file in found if not any(part.startswith(".") for part in file.parts)]
    if not shown:
        raise InputError(f"There is no .sql file in {given}, so there is nothing to check.")
    yield from (f"{given.rstrip('/')}/{file.as_posix()}" for file in shown)


def read_sql(path: Path) -> str | UnparsedSql:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SQL_CHARACTERS + 1)
    except OSError as error:
        return UnparsedSql(f"the file cannot be opened ({error.strerror})")
    except UnicodeError:
        text = "\0"
    return UnparsedSql("the file is not text in UTF-8. Save it as that") if "\0" in text else text
