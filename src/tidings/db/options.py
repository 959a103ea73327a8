"""Small named values: the installation's secret, administrators' settings, and marks that commands leave."""

import json
import secrets
from typing import Any

from sqlalchemy import Connection, select, text

from tidings.db import bulk
from tidings.db.tables import options
from tidings.model.time import to_iso

INSTALLATION = ""
# Values under this prefix steer sending, so workers keep them in memory and watch `edition` for changes.
SETTING = "setting:"
# When the store was copied to another database, which has its waiting messages too.
RETIRED_AT = "retired_at"

_COLUMNS = ("tenant", "name", "value")
_VALUE = text("SELECT value FROM tidings_options WHERE tenant = :tenant AND name = :name")
_EDITION = text("SELECT value FROM tidings_options WHERE tenant = '' AND name = 'edition'")


def get(connection: Connection, tenant: str, name: str) -> Any:
    stored = connection.scalar(_VALUE, {"tenant": tenant, "name": name})
    return None if stored is None else json.loads(stored)


def put(connection: Connection, tenant: str, name: str, value: Any) -> None:
    """None removes it."""
    if value is None:
        connection.execute(options.delete().where(options.c.tenant == tenant, options.c.name == name))
    else:
        replace = "ON CONFLICT (tenant, name) DO UPDATE SET value = excluded.value"
        bulk.insert(connection, options, _COLUMNS, [(tenant, name, bulk.as_json(value))], replace)
    if name.startswith(SETTING):
        start_edition(connection)


def settings(connection: Connection) -> dict[tuple[str, str], Any]:
    rows = connection.execute(select(options).where(options.c.name.startswith(SETTING)))
    return {(row.tenant, row.name): json.loads(row.value) for row in rows}


def edition(connection: Connection) -> object:
    """A value that changes whenever rules or settings do."""
    return connection.scalar(_EDITION)


def start_edition(connection: Connection) -> None:
    put(connection, INSTALLATION, "edition", secrets.token_hex(8))


def create_secret(connection: Connection) -> None:
    """The key behind hashed ids and signed links. The first process to get here chooses it."""
    row = (INSTALLATION, "secret", bulk.as_json(secrets.token_hex(32)))
    bulk.insert(connection, options, _COLUMNS, [row], "ON CONFLICT DO NOTHING")


def secret(connection: Connection) -> bytes | None:
    stored = get(connection, INSTALLATION, "secret")
    return bytes.fromhex(stored) if stored else None


def why_retired(connection: Connection) -> str | None:
    if (at := get(connection, INSTALLATION, RETIRED_AT)) is None:
        return None
    return (
        f"this store was copied to another database at {to_iso(at)}, and can only be read. Set `database` in the"
        " settings to the new one, or go back to this one with `tidings database reopen`."
    )
