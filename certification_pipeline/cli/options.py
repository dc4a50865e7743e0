"""Options that several commands share. `Settings.load` reads their environment variables."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_WHERE = "Where things are (each also a CERTIFY_ variable)"


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    html = "html"
    sarif = "sarif"


class PlainFormat(StrEnum):
    text = "text"
    json = "json"


Models = Annotated[
    list[str] | None,
    Argument(
        metavar="[MODEL]...",
        help="Names, unique ids or path globs. Default: every model under applies_to.",
    ),
]
OneModel = Annotated[str, Argument(metavar="MODEL", help="A model's name or unique id.")]

ProjectDir = Annotated[
    Path | None,
    Option("--project-dir", help="The dbt project. Default: here.", rich_help_panel=_WHERE),
]
Repo = Annotated[
    str | None,
    Option(
        "--repo",
        help="A git URL or path. --project-dir is then a folder of that repository.",
        rich_help_panel=_WHERE,
    ),
]
ProfilesDir = Annotated[
    Path | None,
    Option("--profiles-dir", help="The folder of profiles.yml.", rich_help_panel=_WHERE),
]
TargetName = Annotated[
    str | None,
    Option("--target", help="Another dbt target. Makes a run a rehearsal.", rich_help_panel=_WHERE),
]
PolicyFile = Annotated[
    Path | None,
    Option(
        "--policy", help="Another policy file. Makes a run a rehearsal.", rich_help_panel=_WHERE
    ),
]
StateDir = Annotated[
    Path | None,
    Option("--state-dir", help="Default: .certify in the project.", rich_help_panel=_WHERE),
]
LedgerUrl = Annotated[
    str | None,
    Option(
        "--ledger",
        help="A SQLite or PostgreSQL URL. Default: a file in the state folder.",
        rich_help_panel=_WHERE,
    ),
]
CatalogSource = Annotated[
    str | None,
    Option(
        "--catalog",
        help="A DataHub URL, a DataHub metadata file or dbt's catalog.json.",
        rich_help_panel=_WHERE,
    ),
]
DbtExecutable = Annotated[
    Path | None,
    Option(
        "--dbt-executable", help="The dbt of another Python environment.", rich_help_panel=_WHERE
    ),
]

ReportFormat = Annotated[
    Format, Option("--format", envvar="CERTIFY_FORMAT", help="The report's form.")
]
AnswerFormat = Annotated[PlainFormat, Option("--format", help="The answer's form.")]
Output = Annotated[
    Path | None, Option("--output", envvar="CERTIFY_OUTPUT", help="Write to this file.")
]
ShowAll = Annotated[bool, Option("--all", help="List every finding, however many there are.")]
