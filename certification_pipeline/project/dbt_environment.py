"""The interpreter that dbt runs on, and the environment variables that it is given."""

import os
import re
import shutil
import sys
from pathlib import Path

from certification_pipeline.errors import InputError
from certification_pipeline.project.git import git_environment
from certification_pipeline.settings import Settings

SUPPORTED = "dbt Core 1.x, from 1.8 on. dbt 2 and dbt Fusion have no Python API to drive."

# A pull request's macros could print these.
_WITHHELD = re.compile(
    r"(ANTHROPIC|CERTIFY|DATAHUB)_\w+|(ACTIONS|DAGSTER|GH|GITHUB|INPUT)_\w*(TOKEN|PASSWORD|SECRET)"
)


def python_of(settings: Settings) -> str:
    if not (named := settings.dbt_executable):
        return sys.executable
    found = shutil.which(named)
    python = found and shutil.which("python", path=Path(found).resolve().parent)
    if not python:
        raise InputError(f"{named} is not the `dbt` of a Python environment. Use {SUPPORTED}")
    return python


def environment_of(settings: Settings) -> dict[str, str]:
    return {
        name: value
        for name, value in git_environment().items()
        if name not in ("LC_ALL", "PYTHONWARNINGS") and not is_withheld(name, settings)
    } | {"PYTHONUTF8": "1"}


def is_withheld(name: str, settings: Settings) -> bool:
    """Whether an environment variable is kept from dbt: our tokens, and the ledger's address."""
    ledger = settings.ledger or ""
    is_the_ledger = bool(ledger) and os.environ.get(name) == ledger
    is_its_password = name == "PGPASSWORD" and ledger.startswith("postgres")
    return bool(_WITHHELD.fullmatch(name)) or is_the_ledger or is_its_password
