"""Deliveries that wait to be folded into a digest."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from tidings.model.plans import DigestItem
from tidings.model.time import Millis
from tidings.store import bulk
from tidings.store.tables import deliveries, messages

_WAITING = text("digest_group IS NOT NULL AND status = 'queued'")


class Opener(NamedTuple):
    """The first message of a digest, whose window is the digest's."""

    id: int
    tenant: str
    recipient: str
    channel: str
    digest_group: str
    priority: int
    due_at: Millis


def first_due(connection: Connection) -> Opener | None:
    columns = (deliveries.c[name] for name in Opener._fields)
    query = select(*columns).where(_WAITING).order_by(deliveries.c.due_at, deliveries.c.id).limit(1)
    row = connection.execute(query).first()
    return Opener._make(row) if row else None


def members(connection: Connection, opener: Opener, limit: int) -> dict[int, int | None]:
    """The messages that came within the window, locked. For each, its event if it ends when its case moves."""
    same = (deliveries.c[name] == getattr(opener, name) for name in ("tenant", "recipient", "channel", "digest_group"))
    query = (
        select(deliveries.c.id, deliveries.c.event_seq, deliveries.c.withdraw_on_move)
        .where(_WAITING, *same, deliveries.c.digest_from < opener.due_at)
        .order_by(deliveries.c.due_at, deliveries.c.id)
    )
    rows = connection.execute(query.limit(limit).with_for_update())
    return {row.id: row.event_seq if row.withdraw_on_move else None for row in rows}


def fold(connection: Connection, ids: Collection[int], digest_seq: int, now: Millis) -> None:
    statement = deliveries.update().where(bulk.among(connection, deliveries.c.id, ids))
    connection.execute(statement.values(status="digested", digest_seq=digest_seq, updated_at=now))


def items(connection: Connection, digest_seq: int) -> list[DigestItem]:
    query = (
        select(messages.c.digest_item)
        .join(deliveries, deliveries.c.id == messages.c.delivery_id)
        .where(deliveries.c.digest_seq == digest_seq)
        .order_by(deliveries.c.event_seq)
    )
    return [DigestItem(**json.loads(stored)) for stored in connection.scalars(query)]
