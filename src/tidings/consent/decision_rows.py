"""People's decisions about channels, with when and how each was given."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from tidings.consent.tables import consents
from tidings.db import bulk
from tidings.model.time import Millis


class Decision(NamedTuple):
    """A row of `tidings_consents`, where the columns are explained."""

    subject: str
    tenant: str
    channel: str
    granted: bool
    how: str
    decided_at: Millis
    report: str | None = None
    provider: str | None = None
    except_tenants: str | None = None
    said_by: str | None = None
    topic: str | None = None


_ANY = text("SELECT 1 FROM tidings_consents LIMIT 1")
_ABOUT = select(*(consents.c[name] for name in Decision._fields)).where(bulk.among_listed(consents.c.subject))
_ABOUT = _ABOUT.order_by(consents.c.decided_at, consents.c.id)
_ABOUT_CHANNELS = _ABOUT.filter_by(topic=None)


def record(connection: Connection, decisions: Sequence[Decision]) -> None:
    bulk.insert(connection, consents, Decision._fields, decisions)


def was_reported(connection: Connection, subject: str, channel: str, report: str) -> bool:
    same = select(consents.c.id).filter_by(subject=subject, channel=channel, report=report)
    return connection.scalar(same.limit(1)) is not None


def any_recorded(connection: Connection) -> bool:
    return connection.scalar(_ANY) is not None


def about(connection: Connection, subjects: Collection[str], *, topics_too: bool = False) -> list[Decision]:
    """Oldest first, in every tenant. Without `topics_too`, only those about a whole channel."""
    rows = connection.execute(_ABOUT if topics_too else _ABOUT_CHANNELS, bulk.listed(subjects))
    return [Decision._make(row) for row in rows.all()]


def refused_by(
    connection: Connection, tenant: str, channel: str, topic: str | None, people: Collection[str]
) -> list[tuple[str, str]]:
    """The (subject, said_by) of each refusal by one of these people that is stored under another subject."""
    query = select(consents.c.subject, consents.c.said_by).filter_by(
        tenant=tenant, channel=channel, topic=topic, granted=False
    )
    return [(row.subject, row.said_by) for row in connection.execute(query.where(consents.c.said_by.in_(people)))]
