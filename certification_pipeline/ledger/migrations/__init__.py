"""Alembic's scripts. Imported only when a ledger is new or behind."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from certification_pipeline.errors import InputError


def upgrade(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise InputError(
            f"The ledger was written by a later release ({error}). Upgrade certification-pipeline."
        ) from error
