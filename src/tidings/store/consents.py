"""People's decisions about channels, with when and how each was given."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from tidings.model.time import Millis
from tidings.store import bulk
from tidings.store.tables import consents

_ANY = text("SELECT 1 FROM tidings_consents LIMIT 1")


class Decision(NamedTuple):
    subject: str
    tenant: str
    channel: str
    granted: bool
    how: str
    decided_at: Millis


def record(connection: Connection, decisions: Sequence[Decision]) -> None:
    bulk.insert(connection, consents, Decision._fields, decisions)


def any_recorded(connection: Connection) -> bool:
    return connection.scalar(_ANY) is not None


def about(connection: Connection, subjects: Collection[str]) -> list[Decision]:
    """Oldest first, in every tenant."""
    query = select(*(consents.c[name] for name in Decision._fields))
    query = query.where(bulk.among(connection, consents.c.subject, subjects)).order_by(consents.c.id)
    return [Decision._make(row) for row in connection.execute(query)]
