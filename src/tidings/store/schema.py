"""Bringing a database to the schema of this version."""

import threading
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from tidings.model.errors import InvalidInput
from tidings.store.database import Database, take_turn

VERSION_TABLE = "tidings_alembic_version"
_MIGRATIONS = Path(__file__).parent / "migrations"
# Alembic keeps its context in a global.
_ONE_AT_A_TIME = threading.Lock()


def migrate(database: Database) -> None:
    """Safe when many processes start at once: one migrates in a single transaction, and the others wait."""
    known = sorted(path.name.partition("_")[0] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))
    with database.read() as connection:
        version = _version(connection)
    if version == known[-1]:
        return
    if version is not None and version not in known:
        raise InvalidInput("was last used by a newer Tidings; upgrade this one", "database")

    # Alembic takes long to import, and is needed once for each upgrade.
    from alembic import command
    from alembic.config import Config

    with _ONE_AT_A_TIME, database.write() as connection:
        take_turn(connection, "migrations")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return version
