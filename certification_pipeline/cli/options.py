"""Options that several commands share. `Settings.load` reads their environment variables."""

from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from certification_pipeline.cli import process
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.settings import Settings

_WHERE = "Where things are (each also a CERTIFY_ variable)"


Models = Annotated[
    list[str] | None,
    Argument(
        metavar="[MODEL]...",
        help="Names, tables, path globs, or dbt's selectors such as tag:fees and +fct_fees."
        " Default: every model under applies_to.",
    ),
]
OneModel = Annotated[str, Argument(metavar="MODEL", help="A model's name or unique id.")]

_FORM = "The answer's form."
PlainFormat = Annotated[Literal["text", "json"], Option("--format", help=_FORM)]
PageFormat = Annotated[Literal["text", "json", "markdown", "html"], Option("--format", help=_FORM)]
ReportFormat = Annotated[
    Literal["text", "json", "markdown", "html", "sarif"],
    Option("--format", envvar="CERTIFY_FORMAT", help=_FORM),
]
Output = Annotated[
    Path | None, Option("--output", envvar="CERTIFY_OUTPUT", help="Write to this file.")
]
ShowAll = Annotated[bool, Option("--all", help="List every finding, however many there are.")]


def _share(value: float | None) -> float | None:
    if not 0 <= (value or 0) <= 1:
        raise InputError("--fail-under is a share from 0 to 1, such as 0.9.")
    return value


def fail_under(help: str) -> Any:
    return Option(metavar="SHARE", callback=_share, help=help)


def day(name: str, help: str) -> Any:
    return Option(name, formats=["%Y-%m-%d"], metavar="DATE", help=help)


Command = Callable[..., None]

_SETTINGS = {
    "project_dir": (Path, "The dbt project. Default: here."),
    "repo": (str, "A git URL or path. --project-dir is then a folder of that repository."),
    "profiles_dir": (Path, "The folder of profiles.yml."),
    "target": (str, "Another dbt target. Makes a run a rehearsal."),
    "policy": (Path, "Another policy file. Makes a run a rehearsal."),
    "state_dir": (Path, "Default: .certify in the project."),
    "ledger": (
        str,
        "A SQLite or PostgreSQL URL. Default: a file in the git folder, or in --state-dir.",
    ),
    "catalog": (str, "A DataHub URL, a DataHub metadata file or dbt's catalog.json."),
    "dbt_executable": (Path, "The dbt of another Python environment."),
}
EVERY = tuple(_SETTINGS)
RECORD = ("project_dir", "repo", "profiles_dir", "state_dir", "ledger")

_VERBOSE = Parameter(
    "verbose",
    Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool,
        Option("--verbose", envvar="CERTIFY_VERBOSE", help="Show each step, its time and its SQL."),
    ],
)


def shared(
    *names: str, but: Collection[str] = (), runs_dbt: bool = False
) -> Callable[[Command], Command]:
    """Gives a command `--verbose`, and these settings, or all, as its first argument.

    With `runs_dbt`, dbt starts to load before the command imports its own code.
    """
    offered = [name for name in names or EVERY if name not in but]

    def add_options(command: Command) -> Command:
        @wraps(command)
        def with_settings(verbose: bool, **given: Any) -> None:
            from certification_pipeline import logs

            settings = Settings.load(**{name: given.pop(name) for name in offered})
            if runs_dbt and not given.get("manifest"):
                from certification_pipeline.project.dbt_process import warm_up

                warm_up(settings)
            try:
                with logs.shown() if verbose else nullcontext(), logs.step("The command"):
                    command(settings, **given)
            except (Exit, InputError, Inconclusive):
                raise
            except Exception as crash:
                raise process.explained(crash, settings) from crash

        _, *own = signature(command).parameters.values()
        every = [*own, _VERBOSE, *map(_option, offered)]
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
