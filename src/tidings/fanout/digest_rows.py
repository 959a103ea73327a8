"""Deliveries that wait to be folded into a digest."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, TextClause, select, text

from tidings.db import bulk
from tidings.model.deliveries import Status
from tidings.model.plans import DigestItem
from tidings.model.time import Millis
from tidings.outbox.states import Cause, transition
from tidings.outbox.tables import deliveries, messages
from tidings.runtime import Runtime

_WAITING = text("digest_group IS NOT NULL AND status = 'queued'")
_AS_THEY_HAPPENED = deliveries.c.order_at, deliveries.c.event_seq


class Opener(NamedTuple):
    """The first message of a digest, whose window is the digest's."""

    id: int
    tenant: str
    recipient: str
    channel: str
    digest_group: str
    priority: int
    timezone: str | None
    due_at: Millis


class Member(NamedTuple):
    id: int
    event_seq: int
    withdraw_on_move: bool
    expires_at: Millis | None


_FIRST_DUE = select(*(deliveries.c[name] for name in Opener._fields)).where(_WAITING)
_FIRST_DUE = _FIRST_DUE.order_by(deliveries.c.due_at, deliveries.c.id).limit(1)


def first_due(connection: Connection) -> Opener | None:
    row = connection.execute(_FIRST_DUE).first()
    return Opener._make(row) if row else None


def members(connection: Connection, opener: Opener, limit: int) -> list[Member]:
    """The messages that came within the window, locked, in the order in which they happened."""
    query = (
        select(*(deliveries.c[name] for name in Member._fields))
        .where(*_waiting_with(opener), deliveries.c.digest_from < opener.due_at)
        .order_by(*_AS_THEY_HAPPENED)
    )
    return [Member._make(row) for row in connection.execute(query.limit(limit).with_for_update())]


def keep_open(connection: Connection, opener: Opener, until: Millis) -> None:
    statement = deliveries.update().where(*_waiting_with(opener), deliveries.c.due_at < until)
    connection.execute(statement.values(due_at=until))


def _waiting_with(opener: Opener) -> list[ColumnElement[bool] | TextClause]:
    names = ("tenant", "recipient", "channel", "digest_group")
    return [_WAITING, *(deliveries.c[name] == getattr(opener, name) for name in names)]


def fold(runtime: Runtime, connection: Connection, ids: Collection[int], digest_seq: int) -> None:
    rows = [(one, Status.DIGESTED, digest_seq) for one in ids]
    transition(runtime, connection, Cause.DIGESTED, ("id", "status", "digest_seq"), rows)


def items(connection: Connection, digest_seq: int) -> list[DigestItem]:
    query = (
        select(deliveries.c.event_seq, messages.c.digest_item)
        .join(deliveries, deliveries.c.id == messages.c.delivery_id)
        .where(deliveries.c.digest_seq == digest_seq)
        .order_by(*_AS_THEY_HAPPENED)
    )
    # A push that was over its limit is there once for each device.
    by_event = {row.event_seq: row.digest_item for row in connection.execute(query)}
    return [DigestItem(**json.loads(stored)) for stored in by_event.values()]


def items_of(connection: Connection, ids: Collection[int]) -> dict[int, DigestItem]:
    query = select(messages.c.delivery_id, messages.c.digest_item).where(bulk.among(messages.c.delivery_id, ids))
    return {delivery_id: DigestItem(**json.loads(stored)) for delivery_id, stored in connection.execute(query)}
