"""Options that several commands share. `Settings.load` reads their environment variables."""

from collections.abc import Callable, Collection
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from certification_pipeline.settings import Settings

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

ReportFormat = Annotated[
    Format, Option("--format", envvar="CERTIFY_FORMAT", help="The report's form.")
]
AnswerFormat = Annotated[PlainFormat, Option("--format", help="The answer's form.")]
Output = Annotated[
    Path | None, Option("--output", envvar="CERTIFY_OUTPUT", help="Write to this file.")
]
ShowAll = Annotated[bool, Option("--all", help="List every finding, however many there are.")]

Command = Callable[..., None]

_SETTINGS = {
    "project_dir": (Path, "The dbt project. Default: here."),
    "repo": (str, "A git URL or path. --project-dir is then a folder of that repository."),
    "profiles_dir": (Path, "The folder of profiles.yml."),
    "target": (str, "Another dbt target. Makes a run a rehearsal."),
    "policy": (Path, "Another policy file. Makes a run a rehearsal."),
    "state_dir": (Path, "Default: .certify in the project."),
    "ledger": (str, "A SQLite or PostgreSQL URL. Default: a file in the state folder."),
    "catalog": (str, "A DataHub URL, a DataHub metadata file or dbt's catalog.json."),
    "dbt_executable": (Path, "The dbt of another Python environment."),
}
RECORD = ("project_dir", "repo", "profiles_dir", "state_dir", "ledger")


def shared(*names: str, but: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the options for these settings, or for all, as its first argument."""
    offered = [name for name in names or _SETTINGS if name not in but]

    def add_options(command: Command) -> Command:
        @wraps(command)
        def with_settings(**given: Any) -> None:
            command(Settings.load(**{name: given.pop(name) for name in offered}), **given)

        _, *own = signature(command).parameters.values()
        every = [*own, *map(_option, offered)]
        vars(with_settings)["__signature__"] = Signature(every)  # what Typer reads
        with_settings.__annotations__ = {each.name: each.annotation for each in every}
        return with_settings

    return add_options


def _option(name: str) -> Parameter:
    kind, words = _SETTINGS[name]
    option = Option(f"--{name.replace('_', '-')}", help=words, rich_help_panel=_WHERE)
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
